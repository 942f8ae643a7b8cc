"""The page has no command line, so its messages name no flag and no key of a request."""

import ast
import re
from pathlib import Path

import pytest

import glassformer
from glassformer.api.playground.wording import for_page

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
# What Translate and Train run
MODULES = (
    "corpus/reading corpus/formats/* documents/passages documents/translating documents/formats/* "
    "text/charset text/lines text/streams translation/translator translation/planning "
    "training/data training/labelled training/report training/trainer"
)
# These need a flag to come about, or are added to a message whose end is replaced.
OUT_OF_REACH = "--columns takes", "--columns does not apply", "Unknown --encoding", ", or fine-tune"
OUT_OF_REACH += ("Use a file in the model's languages",)


def texts_in(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(x.value if isinstance(x, ast.Constant) else "X" for x in node.values)
    elif isinstance(node, ast.Constant):
        yield str(node.value)
    else:
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


def test_every_flag_in_a_message_has_its_words_on_the_page():
    root, flag = Path(glassformer.__file__).parent, re.compile(r"(?<!serve)[ (](--[a-z]|-m )")
    paths = [path for one in MODULES.split() for path in root.glob(f"{one}.py")]
    texts = [text for path in paths for text in texts_in(ast.parse(path.read_bytes()))]
    flagged = [x for x in texts if flag.search(x) and not any(one in x for one in OUT_OF_REACH)]
    assert len(flagged) > 15
    assert [text for text in map(for_page, flagged) if flag.search(text)] == []


def test_a_flag_in_the_users_own_text_stays():
    message = 'the model knows no word of "Give --columns or --watch"'
    assert for_page(message) == message


@pytest.mark.parametrize(
    ("route", "wrong", "message"),
    [
        ("trace", {"text": "a" * 2001}, "The text may have at most 2000 characters."),
        ("trace", {"changes": [["logits", [0], 1]] * 201}, "changes may have at most 200 items."),
        ("trace", {"changes": [["logits", [None], 1]]}, "changes in the page's address is not"),
        ("step", {}, "The temperature must be at most 2."),
    ],
)
def test_a_request_that_is_not_valid_is_refused_in_words(served, route, wrong, message):
    request = {"of": {"model": "starter"} | wrong, "written": [], "temperature": 3, "top_p": 1}
    status, answer, _ = served.ask(f"/playground/{route}", request)
    assert status == 400 and message in answer["error"]
