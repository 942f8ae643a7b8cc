import gc
import os
import sys
import threading
import webbrowser
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import tell


def serve(
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="May be repeated. en:de=MODEL names its languages. [default: starter]",
        ),
    ] = None,
    host: Annotated[
        str,
        typer.Option("--host", metavar="HOST", help="Any but loopback needs GLASSFORMER_API_KEY."),
    ] = "127.0.0.1",
    port: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=0, max=65535, help="0 is any free one. [default: 5000, or the next]"
        ),
    ] = None,
    browser: Annotated[
        bool | None,
        typer.Option(
            "--browser/--no-browser",
            help="Open the playground. [default: in a terminal on a desktop]",
            show_default=False,
        ),
    ] = None,
    precision: options.Precision = "fp32",
    device: options.Device = None,
    threads: options.Threads = None,
) -> None:
    """Start the playground, and serve LibreTranslate's API and OpenAI's.

    Example: glassformer serve -m starter -m HuggingFaceTB/SmolLM2-135M-Instruct
    """
    from glassformer.api.directions import Models
    from glassformer.devices import choose_device, one_thread
    from glassformer.server import app

    def ready(url: str) -> None:
        tell(f"The playground and the APIs are at {url}. Ctrl-C stops.")
        if _has_screen() if browser is None else browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    key = os.environ.get(app.KEY_VARIABLE) or None
    with app.listen(host, port, key) as listener:
        usual, found = app.USUAL_PORTS[0], listener.getsockname()[1]
        if port is None and found != usual:
            tell(f"Port {usual} is taken, so this server uses port {found}.")
        chosen = choose_device(device, threads, precision)
        # Idle OpenMP threads of this thread would make those of the models' thread slow to wake.
        with one_thread():
            models = Models(names or ["starter"], chosen, precision)
        tell("\n".join(models.summary))
        gc.freeze()  # as in `open_model`
        app.run(app.build(models, key), listener, ready)


def _has_screen() -> bool:
    """Without one, webbrowser would start a text browser in the server's own terminal."""
    displays = os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    return sys.stderr.isatty() and (sys.platform != "linux" or bool(displays))
