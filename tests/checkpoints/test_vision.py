"""ViT and DINOv2 against transformers, from a file's bytes on."""

import io

import pytest
import torch
from PIL import Image

from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.checkpoints.media_inputs import read_audio, read_image
from glassformer.errors import ConfigError, ModelError
from glassformer.inference.embedding import embed
from tests.checkpoints.media_peers import image_file, noise_image, write_vision_peer
from tests.checkpoints.peers import edit_json, relative_gap, rewrite_tensors

PREPROCESSOR = "preprocessor_config.json"
FILES = [image_file(noise_image(), "JPEG"), image_file(noise_image(9, 22, seed=1))]


def their_output(peer, processor, files, **options):
    images = [Image.open(io.BytesIO(one)) for one in files]
    images = [one.convert("L") for one in images] if peer.config.num_channels == 1 else images
    return peer(**processor(images, return_tensors="pt"), **options)


def assert_same_logits(folder, peer, processor, **options):
    checkpoint = load_checkpoint(folder)
    pixels = torch.stack([read_image(checkpoint, one).pixels for one in FILES])
    expected = their_output(peer, processor, FILES, **options).logits
    assert relative_gap(checkpoint.transformer(pixels)[:, 0], expected) < 2e-5
    return checkpoint


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("ViT", {}),
        ("ViT", {"qkv_bias": False, "hidden_act": "relu", "layer_norm_eps": 0.1}),
        ("ViT", {"processor": {"do_normalize": False, "resample": 0, "rescale_factor": 0.01}}),
        ("ViT", {"num_channels": 1, "processor": {"image_mean": 0.2, "image_std": 0.4}}),
        ("Dinov2", {}),
        ("Dinov2", {"image_size": 12, "use_mask_token": False}),
        ("Dinov2", {"image_size": 8, "use_swiglu_ffn": True}),
    ],
    ids=str,
)
def test_logits_equal_transformers_under_either_names(family, changes, tmp_path):
    peer, processor = write_vision_peer(family, tmp_path, **changes)
    assert_same_logits(tmp_path, peer, processor)
    peer.save_pretrained(tmp_path, save_original_format=False)
    assert len(assert_same_logits(tmp_path, peer, processor).label_names) == 5


def test_a_vit_takes_the_size_of_its_processor(tmp_path):
    peer, processor = write_vision_peer("ViT", tmp_path, processor={"size": 20})
    checkpoint = assert_same_logits(tmp_path, peer, processor, interpolate_pos_encoding=True)
    assert read_image(checkpoint, FILES[0]).picture.shape == (20, 20, 3)


@pytest.mark.parametrize("family", ["ViT", "Dinov2"])
def test_a_bare_model_embeds_a_picture_as_its_class_token(family, tmp_path):
    peer, processor = write_vision_peer(family, tmp_path, "Model")
    checkpoint = load_checkpoint(tmp_path)
    expected = their_output(peer, processor, FILES).last_hidden_state[:, 0]
    assert relative_gap(embed(checkpoint, FILES), expected) < 2e-5
    with pytest.raises(ConfigError, match="no prompt or prefix"):
        embed(checkpoint, FILES, prefix="a ")
    with pytest.raises(ModelError, match=r"Cannot read text .* --image"):
        Preprocessor(checkpoint).read("a cat")
    with pytest.raises(ModelError, match="Cannot read a sound"):
        read_audio(checkpoint, FILES[0])


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        (PREPROCESSOR, {"size": {"height": 12, "width": 16}}, "size to .* only squares"),
        (PREPROCESSOR, {"size": {"shortest_edge": 15, "longest_edge": 20}}, "size to"),
        (PREPROCESSOR, {"do_center_crop": False}, "do_center_crop to"),
        (PREPROCESSOR, {"crop_size": 16}, "crop of 16"),
        (PREPROCESSOR, {"crop_size": 10}, "multiple of its patch_size"),
        (PREPROCESSOR, {"image_mean": [0.5, 0.5]}, "image_mean to"),
        (PREPROCESSOR, {"image_std": 0}, "std not 0"),
        (PREPROCESSOR, {"do_pad": True}, "do_pad to"),
        (PREPROCESSOR, {"image_processor_type": "ConvNextImageProcessor"}, "ConvNext"),
        ("config.json", {"patch_size": [4, 2]}, "patch_size to"),
        ("config.json", {"num_channels": 5}, "num_channels to"),
        ("config.json", {"architectures": ["Dinov2Backbone"]}, "Dinov2Backbone"),
    ],
    ids=str,
)
def test_what_we_lack_is_refused_by_name(file, changes, message, tmp_path):
    write_vision_peer("Dinov2", tmp_path)
    edit_json(tmp_path / file, **changes)
    with pytest.raises(ModelError, match=message):
        load_checkpoint(tmp_path)


def test_a_folder_that_is_not_whole(tmp_path):
    write_vision_peer("Dinov2", tmp_path)
    name = "dinov2.embeddings.position_embeddings"
    rewrite_tensors(tmp_path, lambda old: old | {name: old[name][:, 1:]})
    with pytest.raises(ModelError, match="position_embeddings has not"):
        load_checkpoint(tmp_path)
    (tmp_path / PREPROCESSOR).unlink()
    with pytest.raises(ModelError, match=f"has no {PREPROCESSOR}"):
        load_checkpoint(tmp_path)
