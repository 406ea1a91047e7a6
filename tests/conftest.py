import gc
import inspect
import os
import re
from pathlib import Path

import pytest

from resources import clock
from resources.errors import WorkError
from resources.home import open_home
from resources.settings import load_settings
from tests.support.claude_code import offline_claude
from tests.support.driver import Backline
from tests.support.fakes.model_server import KEY, ModelServer
from tests.support.fakes.shifted_clock import ShiftedClock
from tests.support.postgres import stop_shared_server

# As the command does: Dagster's imports make a million objects that are not worth scanning.
gc.set_threshold(100_000, 20, 20)

# The quick tier, `./run test`, needs only the core install. These paths are relative to tests/.
_QUICK = (
    "backline/cli",
    "pipelines/core",
    "pipelines/song_analysis",
    "resources/limits",
    "resources/lyric_files",
    "resources/store",
    "sensors/test_inbox.py",
    "test_docs.py",
)
# It leaves out a test whose path, id or arguments match one of these.
_NEEDS_MORE = (
    "claude|anki|postgres|new_database|browser|test_sheet|test_submission|test_aligning|[(]draw"
    "|test_other_recordings"
)
_SLOW = (
    "test_in_dagster|test_study_features|every_edge|long_song|canceling|_kill|two_processes"
    "|drain|probe|no_credit|song_analysis/test_(corrections|library|replies)"
)
_NOT_QUICK = re.compile(f"{_NEEDS_MORE}|{_SLOW}")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run the quick tier only")
    parser.addoption(
        "--live",
        action="append",
        default=[],
        choices=("provider", "bilibili"),
        help="let tests/live use this real service, with your key or login",
    )


def pytest_ignore_collect(collection_path, config):
    path, tier = collection_path, [Path(__file__).parent / each for each in _QUICK]
    is_listed = any(path.is_relative_to(each) or each.is_relative_to(path) for each in tier)
    if config.getoption("quick") and (not is_listed or _NOT_QUICK.search(path.name)):
        return True
    return None


def pytest_collection_modifyitems(items, config):
    def is_quick(item):
        return not _NOT_QUICK.search(f"{item.nodeid} {inspect.signature(item.function)}")

    if config.getoption("quick"):
        items[:] = filter(is_quick, items)


def pytest_sessionfinish():
    stop_shared_server()


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    """No test sees the developer's home, key or language, or reaches past loopback."""
    for name in list(os.environ):
        if name.startswith(("BACKLINE_", "OPENAI_", "DAGSTER_")):
            monkeypatch.delenv(name)
    # Set here so that what `open_instance` puts in their place is undone as well.
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home" / "dagster"))
    monkeypatch.setenv("BACKLINE_DAGSTER_DATABASE_URL", "")
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("BACKLINE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("BACKLINE_TO", "en")
    monkeypatch.setenv("BACKLINE_RETRY_SECONDS", "0.01")
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")


@pytest.fixture
def home():
    home = open_home()
    yield home
    home.store.close()


@pytest.fixture
def backline(tmp_path):
    driver = Backline(tmp_path)
    yield driver
    driver.close()


@pytest.fixture
def model(monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setenv("BACKLINE_MODEL", "test-model")
        yield server


@pytest.fixture
def whisper():
    """The smallest Whisper model, fetched once."""
    from resources.speech import open_transcriber  # It needs the `streams` extra.

    try:
        open_transcriber(load_settings())
    except WorkError as problem:
        pytest.skip(f"whisper-tiny cannot be fetched: {problem}")


@pytest.fixture
def claude(tmp_path, monkeypatch):
    """The real Claude Code CLI, offline."""
    with offline_claude(tmp_path, monkeypatch) as cli:
        yield cli


@pytest.fixture
def later(tmp_path, monkeypatch):
    """`later(hours=8)` puts Backline's clock forward."""
    monkeypatch.setattr(clock, "_source", clock._source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "clock"))
    return ShiftedClock(tmp_path / "clock")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI has every tool and service, so this must not skip: {report.longrepr}"
    return report
