"""The system's own browsers, through Playwright."""

import shutil

import pytest

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
_PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox-esr", "firefox")}


def _program(name):
    program = next(filter(None, map(shutil.which, _PROGRAMS[name])), None)
    if program is None:
        pytest.skip(f"this test needs {name} on PATH (apt install {_PROGRAMS[name][0]})")
    return program


def another_chromium(first, environment):
    program = _program("chromium")
    return first.browser_type.launch(executable_path=program, args=_QUIET, env=environment)


def launch(driver, name):
    program = _program(name)
    if name == "firefox":  # over WebDriver BiDi, which needs no special build
        return driver.firefox.launch(executable_path=program, channel="moz-firefox")
    return driver.chromium.launch(executable_path=program, args=_QUIET)
