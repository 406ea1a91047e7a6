"""What Linux can check of Windows' behaviour. `ruff` bans the calls that Windows lacks."""

import ast

import pytest

from pipelines.core import scheduling
from resources.system import platform
from tests.support.repositories import make_repository
from tests.support.shared_data import ROOT

PACKAGES = ("backline", "pipelines", "resources", "schedules", "sensors")
LINUX_ONLY = {"agent_org", "claude_code", "git", "sandbox", "supervisor"}
# How many arguments each has before its encoding.
TEXT_FUNCTIONS = {"read_text": 0, "write_text": 1}


def uses_the_locale(call):
    name = getattr(call.func, "attr", None)
    options = {each.arg for each in call.keywords}
    if "encoding" in options:
        return False
    if name == "open":  # That of a path, since `ruff` allows no other.
        modes = [each.value for each in call.args[:1] if isinstance(each, ast.Constant)]
        return any(mode in ("r", "w", "a", "x") for mode in modes) or not (call.args or options)
    is_command = name in ("run", "Popen", "check_output")
    return len(call.args) == TEXT_FUNCTIONS.get(name) or (is_command and "text" in options)


def test_no_text_is_read_or_written_in_the_encoding_of_the_locale():
    paths = [path.relative_to(ROOT) for name in PACKAGES for path in (ROOT / name).rglob("*.py")]

    found = [
        f"{path}:{node.lineno}"
        for path in paths
        if not LINUX_ONLY & set(path.parts)
        for node in ast.walk(ast.parse((ROOT / path).read_bytes()))
        if isinstance(node, ast.Call) and uses_the_locale(node)
    ]

    assert uses_the_locale(ast.parse("path.read_text()", mode="eval").body)
    assert found == []


@pytest.fixture
def move_to_windows(monkeypatch):
    def move():
        for module in (platform, scheduling):
            monkeypatch.setattr(module, "IS_WINDOWS", True)

    return move


def test_a_task_from_a_linux_backup_is_not_run_and_can_be_canceled(
    backline, model, move_to_windows
):
    repo = make_repository(backline.folder / "repo", {"a.txt": "a"})
    task = backline.json("task", "A goal", "--repo", repo, "--detach").item
    move_to_windows()

    assert not backline.tick("dispatch").run_requests
    for command in ("retry", "resume"):
        done = backline(command, task["id"])
        assert (done.code, "Coding tasks need Linux" in done.err) == (2, True)
    assert backline("cancel", task["id"]).code == 0


def test_only_wildcards_are_expanded_in_arguments(tmp_path, monkeypatch, move_to_windows):
    monkeypatch.chdir(tmp_path)
    for name in ("[Live] b.lrc", "[Live] a.lrc", "L a.lrc"):
        (tmp_path / name).touch()
    kept = ["%PATH% $HOME", "[Live] a.lrc", "*", "Why?", "*.flv"]

    assert platform.expand_wildcards(["*.lrc"]) == ["*.lrc"]
    move_to_windows()
    assert platform.expand_wildcards(["[Live] *.lrc"]) == ["[Live] a.lrc", "[Live] b.lrc"]
    assert platform.expand_wildcards(kept) == kept
