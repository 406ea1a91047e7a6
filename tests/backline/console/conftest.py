import pytest

from tests.support.browser import chromium
from tests.support.console_server import serving


@pytest.fixture
def console(home):
    """The console alone, with no daemon: `backline.run_what_is_due("dispatch")` does the work."""
    with serving(home) as client:
        yield client


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """A recording of 20 s, whose sound and picture say what time it is."""
    from tests.support.recordings import make_recording  # It needs the `streams` extra.

    return make_recording(tmp_path_factory.mktemp("stream") / "tones.flv", 20)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, console):
    """A page at the console. A script's error or a request to anywhere else fails the test."""
    page, problems = browser.new_page(base_url=console.url), []
    page.set_default_timeout(60_000)
    page.on("pageerror", problems.append)
    page.on("console", lambda said: "Content Security" in said.text and problems.append(said.text))
    page.on(
        "request", lambda to: to.url.startswith((console.url, "data:")) or problems.append(to.url)
    )
    page.on("dialog", lambda dialog: dialog.accept())
    yield page
    page.close()
    assert problems == []
