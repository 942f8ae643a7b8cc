"""Pictures as people have them."""

import struct
import sys
import zlib
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from glassformer.errors import GlassformerWarning, InputError
from glassformer.media.image import ImageSettings, load_image
from tests.checkpoints.media_peers import image_file, noise_image

AS_IS = ImageSettings(side=8, resize="none", resize_to=8, mean=(0, 0, 0), std=(1, 1, 1))
CROPPED = replace(AS_IS, resize="short_side", resize_to=256, crop=True)
COLOUR = np.array(noise_image(8, 8))
GREY = COLOUR[..., 0]


def test_every_way_to_give_a_picture(tmp_path):
    (path := tmp_path / "no suffix").write_bytes(image_file(Image.fromarray(COLOUR)))
    lossless = [image_file(Image.fromarray(COLOUR), kind) for kind in ("BMP", "TIFF", "PPM")]
    lossless.append(image_file(Image.fromarray(COLOUR), "WEBP", lossless=True))
    arrays = [COLOUR, COLOUR / 255, COLOUR.astype(np.uint16) * 257, COLOUR.tolist()]
    arrays.append(torch.tensor(COLOUR).permute(2, 0, 1))
    with Image.open(path) as unread:
        for source in (path, str(path), path.read_bytes(), unread, *lossless, *arrays):
            assert np.array_equal(load_image(source, AS_IS), COLOUR)


@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_a_photo_is_turned_upright(orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    plain, turned = (image_file(noise_image(8, 8), "JPEG", exif=one) for one in (b"", exif))
    assert np.array_equal(load_image(turned, AS_IS), np.rot90(load_image(plain, AS_IS), turns))


def test_grey_deep_palette_and_cmyk():
    deep = Image.fromarray(GREY.astype(np.uint16) * 257)
    floats = Image.fromarray(GREY.astype(np.float32) / 255)
    files = [image_file(Image.fromarray(GREY)), image_file(floats, "TIFF")]
    for file in files + [image_file(deep, kind) for kind in ("PNG", "TIFF", "PPM")]:
        assert np.array_equal(load_image(file, AS_IS), np.dstack([GREY] * 3))
    palette = Image.frombytes("P", (8, 8), bytes(range(64)))
    palette.putpalette(COLOUR.tobytes())
    cmyk = Image.frombytes("CMYK", (8, 8), np.dstack([255 - COLOUR, 0 * GREY]).tobytes())
    for file in (image_file(palette), image_file(cmyk, "TIFF")):
        assert np.array_equal(load_image(file, AS_IS), COLOUR)


def test_what_is_transparent_lies_on_white():
    ours = load_image(image_file(Image.fromarray(np.dstack([COLOUR, GREY]))), AS_IS)
    alpha = GREY[..., None] / 255
    assert np.abs(ours - (alpha * COLOUR + (1 - alpha) * 255)).max() <= 1
    assert load_image(image_file(Image.new("P", (8, 8)), transparency=0), AS_IS).min() == 255


def test_an_animation_gets_a_warning():
    file = image_file(noise_image(), "GIF", save_all=True, append_images=[noise_image(seed=1)])
    with pytest.warns(GlassformerWarning, match="several frames"):
        load_image(file, CROPPED)


def claiming(side):
    """A small PNG whose header claims that size."""
    file = image_file(noise_image())
    header = b"IHDR" + struct.pack(">II", side, side) + file[24:29]
    return file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:]


BAD = {
    "is empty": b"",
    "is damaged, or is not JPEG": b"Dear diary",
    r"damaged \(image file is truncated": image_file(noise_image(99, 99), "JPEG")[:2000],
    r"damaged \(": image_file(noise_image())[:200],
    "is HEIC": b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99),
    "is PostScript": b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 8 8\n",
    "more than 120,000,000 pixels": claiming(11_000),
    "120,000,000 pixels. Make": claiming(100_000),
    "so narrow": image_file(Image.new("L", (1, 5000))),
    "Cannot read .*No such file": "no such picture.png",
    "is a folder": ".",
    "from 0 to 1": COLOUR.astype(float),
    "from nan": np.full((8, 8), np.nan),
    r"shape \(2, 8, 8, 3\)": np.stack([COLOUR] * 2),
    "not NoneType": None,
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("message", BAD)
def test_a_bad_picture_is_refused(message):
    with pytest.raises(InputError, match=message):
        load_image(BAD[message], CROPPED)


def test_a_model_that_does_not_resize_cuts_nothing_in_silence():
    with pytest.raises(InputError, match="is 41 × 30"):
        load_image(noise_image(), AS_IS)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(InputError, match=r"glassformer\[image\]"):
        load_image(COLOUR, AS_IS)
