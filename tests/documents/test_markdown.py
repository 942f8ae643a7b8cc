import html

import pytest
from markdown_it import MarkdownIt

from glassformer.documents import translate_text
from glassformer.errors import GlassformerWarning
from tests.documents.standins import SAMPLES, copy, sample, saying, shout, texts_of

render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render

SHOUTED = """\
---
layout: page
---

STEPS FIRST
===========

## IT INSTALL 1. {#install} ##

CAFÉ. THE AT `make <all>` RUN AND &copy; FIRST, [GUIDE](https://example.org/a_b "GUIDE THE") \
**NEW** THE READ[^1]

> [!NOTE]
> . <https://example.org> OR [MANUAL THE][the manual] SEE\\
> SAFE. __KEYS *OLD* BOTH__ KEEP

+ [x] TEXT <b>BOLD</b> FOR <kbd>Ctrl</kbd> PRESS
+ NOW ![CAT SMALL A](cat.png) AT LOOK

  1) TODAY https://example.org/~a_b_ VISIT

| NAME | HERE \\| IT USE |
|:-----|---------------:|
| NAME | $x^2$ IS `a\\|b` |

```python
print("stay")
```

    indented code

<div title="BOX A">
  MARKUP <em>RAW</em> SOME
</div>

[the manual]: https://example.org/manual 'TITLE ITS'
[^1]: NOTE. SHORT A
"""


def test_a_copy_renders_the_same():
    source = (SAMPLES / "guide.md").read_text("utf-8")
    assert render(sample("guide.md", "markdown", copy)).split() == render(source).split()


def test_only_the_text_changes():
    assert sample("guide.md", "markdown", shout) == SHOUTED


def test_a_wrapped_paragraph_is_one_passage():
    text = "> - Read the **new**\n>   [guide](a) &amp; `b` \\* first."
    assert texts_of(text, "markdown") == ["Read the <g1>new</g1> <g2>guide</g2> & <x3/> * first."]


@pytest.mark.parametrize(
    "words",
    [
        *("# a", "- a", "+ a", "* a", "1. a", "> a", "---", "===", "~~~", "```", "a #", "<div"),
        *("*a*", "_a_", "`a`", "~~a~~", "<b>a</b>", "&amp; \\*", "[a](b)", "[a]: b", "a | b"),
    ],
)
@pytest.mark.parametrize("frame", ["X", "# X", "- X", "X\n===", "| X |\n|-|", "[X](u)"])
def test_what_the_translator_writes_stays_text(frame, words):
    result = translate_text(frame, "markdown", saying(words))
    assert render(result) == render(frame).replace("X", html.escape(words))


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("a<g1> b </g1>c", "a _b_ c"),
        ("a<g1>b</g1>c", "a<em>b</em>c"),
        ("snake_case 2 * 3 <g1>b</g1>", "snake_case 2 * 3 _b_"),
    ],
)
def test_emphasis_holds_wherever_it_lands(translation, expected):
    assert translate_text("one _two_", "markdown", saying(translation)) == expected


def test_an_exclamation_mark_does_not_make_an_image():
    assert translate_text("a [b](c)", "markdown", saying("a!<g1>b</g1>")) == "a\\![b](c)"


def test_the_syntax_of_site_generators_stays():
    text = ':::tip\na b\n:::\n\n!!! note\n    c d\n\n{% if x %}\ne {{< ref "f" >}}\n{% endif %}\n'
    expected = text.replace("a b", "B A").replace("c d", "D C")
    expected = expected.replace('e {{< ref "f" >}}', '{{< ref "f" >}} E')
    assert translate_text(text, "markdown", shout) == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "{% highlight python %}\nfor dog in house:\n\n    # a dog\n{% endhighlight %}\ny z",
        "y z\n{{< highlight go >}}\nvar dog\n\n- a dog\n{{< /highlight >}}",
        "{{% notice tip %}}\ny z\n{{% /notice %}}\n\n{{< tab >}}\ny z\n{{< /tab >}}",
        "{{< figure\n  src=a\n\n  class=b >}}\n\ny z",
        "```\n{% highlight %}\n```\n\ny z\n\n```\n{% endhighlight %}\n```",
        'import Tabs from "@theme/Tabs";\nimport {a} from "b"\n\ny z',
        "export function Dog() {\n  let a\n\n  return a dog\n}\n\ny z",
        "<Tabs\n  values={[{label: 'a dog'}]}>\n\ny z\n\n</Tabs>",
        "\\[\nx = \\frac{a}{b}\n\n- c\n\\]\n\ny z",
        "\\begin{align}\na dog\n\\end{align}\n\ny z",
        '=== "y z"\n\n    y z\n\n    ```\n    a dog\n    ```\n\n===+ "y z"\n    y z',
        '??? note "y z"\n\n    y z',
        "> [!note] y z\n> y z\n\n> [!faq]- y z",
        ":::tip y z\ny z\n:::\n\n:::note[y z]\n\n::: {.callout-note}\ny z\n:::",
        "/// note | y z\ny z\n///",
        "---\n\ny z\n\n---\n\ny z",
        "---\n# y z\n---",
        "---\n# a dog\ntags:\n- a dog\n---\ny z",
        "%%\na dog\n\nsome more\n%%\n\ny z %%a dog%% ^a-dog",
        '--8<-- "a dog.md"\n\n*[HTML]: y z',
        '[y z]({% link a dog.md %})\n\n[y z]({{< ref "a dog" >}}){: .b }',
        "[y z]{.smallcaps}",
        "<Tabs onChange={() => a}>\ny z\n\n</Tabs>",
    ],
)
def test_code_stays_and_prose_is_translated(text):
    assert translate_text(text, "markdown", shout) == text.replace("y z", "Z Y")


@pytest.mark.parametrize(
    "code",
    [r"\(a + b\)", r"\[x_1\]", "<%= a *b* %>", "![[a dog]]", "[@dog, p. 3]", "`{{`", r"\{{ a }}"],
)
def test_code_in_a_sentence_is_one_word(code):
    assert translate_text(f"y {code} z `}}}}`", "markdown", shout) == f"`}}}}` Z {code} Y"


def test_prose_that_looks_like_code_is_translated():
    text = "import duties are high\n\nI know \\[the dog\\]\n\nUse the\nexport function here"
    passages = ["import duties are high", "I know [the dog]", "Use the export function here"]
    assert texts_of(text, "markdown") == passages


@pytest.mark.parametrize(
    "text",
    [
        "{% shell %}\nmake all\n{% endshell %}",
        '{{< figure caption="A dog" >}}',
        "    I love dogs.",
        "+-----+\n| dog |\n+-----+",
        "<Tab>\n```\na dog\n```\n</Tab>",
        "---\nNote: I love the dogs.\n---",
    ],
)
def test_what_may_be_prose_is_reported_as_left(text):
    with pytest.warns(GlassformerWarning, match="Line . of the output: .*left as it is"):
        assert translate_text(text, "markdown", shout) == text


def test_text_does_not_become_a_template():
    assert translate_text("&#123;&#123; a }}", "markdown", saying("{{ *b* }}")).startswith(
        "&#123;&#123;"
    )
    assert "{%" not in translate_text("a", "markdown", saying("{% b %}"))


@pytest.mark.parametrize("matter", ["---\ntitle: a b\n---\n", '+++\ntitle = "a b"\n+++\n'])
def test_a_title_in_front_matter_stays_with_a_warning(matter):
    with pytest.warns(GlassformerWarning, match="front matter .* title"):
        assert translate_text(matter + "c d\n", "markdown", shout) == matter + "D C\n"


def test_text_too_deep_for_the_parser_gets_a_warning():
    with pytest.warns(GlassformerWarning, match="nested too deeply"):
        translate_text(">" * 120 + " a", "markdown", shout)


def test_an_alert_stays_on_its_line_despite_trailing_spaces():
    assert translate_text("> [!TIP]  \n> a b", "markdown", shout) == "> [!TIP]  \n> B A"
