"""Build a static site: the starter's live page, both worked examples, and a recorded run.

python recipes/build_site.py build/site
"""

import argparse
import tempfile
from pathlib import Path

import glassformer as gf
from glassformer.api.live import export_example, export_page
from glassformer.api.playground.toys import SETTINGS, TOYS

PAGES = {
    "index.html": "A translator, with a tour",
    "i-love-dogs.html": "By hand: I love dogs",
    "i-like-cats.html": "By hand: I like cats",
    "learning.html": "A model learns to spell backwards",
}
DECIMALS = 2
MASTHEAD = '<header class="masthead">'
STYLE = """<style>
#site { display: flex; flex-wrap: wrap; gap: 0 1.4rem; padding: 0.1rem 1.5rem; font-size: 0.86rem }
#site a { padding-block: 0.2rem }
#site [aria-current] { color: var(--ink) }
@media (max-width: 760px) { #site { gap: 0 1rem; padding-inline: 0.8rem } }
</style>"""


def record_run(page: Path, steps: int | None = None) -> None:
    """A new model learns to spell words backwards."""
    toy = TOYS["reverse"]
    with tempfile.TemporaryDirectory() as scratch:
        pairs, model = Path(scratch, "pairs.tsv"), Path(scratch, "model")
        pairs.write_text(toy.table(), "utf-8")
        watch = " => ".join(toy.example)
        gf.train(pairs, output=model, steps=steps or toy.steps, settings=SETTINGS, watch=watch)
        page.write_bytes((model / "watch.html").read_bytes())


def add_links(page: Path) -> None:
    """To the site's other pages. The tour's last stop repeats them."""
    links = "".join(
        f'<a href="{name}"{" aria-current=page" * (name == page.name)}>{title}</a>'
        for name, title in PAGES.items()
    )
    before, after = page.read_text("utf-8").split(MASTHEAD)
    links = f'<nav id="site" aria-label="Pages">{links}</nav>'
    page.write_text(before + STYLE + links + MASTHEAD + after, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the pages go")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    export_page(None, folder / "index.html", (None, None))
    for name in "i-love-dogs", "i-like-cats":
        export_example(name, folder / f"{name}.html", DECIMALS, round_steps=True)
    record_run(folder / "learning.html")
    for name in PAGES:
        add_links(folder / name)
    print(f"Open {folder / 'index.html'}, or put {folder} on any static host.")


if __name__ == "__main__":
    main()
