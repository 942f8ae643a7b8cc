"""A recording as a notebook's output."""

import base64
import html

from glassformer.render.figure.sheet import drawing
from glassformer.render.page import whole_page
from glassformer.tracing.recording import Recording

# The frame keeps the page and the notebook from each other's scripts and styles. A notebook that
# is not trusted drops the frame and the style, which leaves the picture.
_OUTPUT = """<style>iframe + .glassformer-still {{ display: none }}</style>
<iframe title="glassformer trace" sandbox="allow-scripts" allow="fullscreen"
 style="width:100%;height:780px;border:0" srcdoc="{page}"></iframe>
<div class="glassformer-still"><img alt="{step}" src="data:image/png;base64,{picture}">
<p>This is one step. Trust the notebook, or run the cell again, to walk through them all.</p></div>
"""


def as_html(recording: Recording) -> str:
    weights = [step.name for step in recording.steps if step.role == "weights"]
    step = (weights or list(recording.values))[-1:]
    return _OUTPUT.format(
        page=html.escape(whole_page(recording, None).decode()),
        step=html.escape("".join(step)),
        picture=base64.b64encode(drawing(recording, step, "png")).decode(),
    )
