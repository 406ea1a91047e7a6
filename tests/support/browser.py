"""A real Chromium for tests of pages, which makes no network calls of its own."""

import os
import shutil
from contextlib import contextmanager

import pytest

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    """A Playwright browser. Skips the test where there is none to start."""
    executable = shutil.which("chromium")
    if executable is None:
        pytest.skip("there is no 'chromium' on the PATH")
    api = pytest.importorskip("playwright.sync_api")
    # Chromium refuses to start its sandbox as root. Without one, Playwright adds --no-sandbox.
    is_root = os.name == "posix" and os.geteuid() == 0
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, args=_QUIET, chromium_sandbox=not is_root
        )
        try:
            yield browser
        finally:
            browser.close()
