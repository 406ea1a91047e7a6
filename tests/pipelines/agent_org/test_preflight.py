"""The pre-flight check, alone with `--check` and at the start of a task."""

import venv

import pytest

from pipelines.agent_org.environment.detection import Detector
from resources.digest import digest
from resources.git import Repository
from resources.runtime.tags import BACKFILL_TAG
from resources.sandbox import Project
from tests.support.driver import launch_in_dagster
from tests.support.fakes.scripted_agents import FILES, FIX, PYTEST, TESTS, coder_reply, write
from tests.support.repositories import commit, git, make_repository

HANGS = """\
import time, unittest

class Bits(unittest.TestCase):
    def test_hangs(self):
        time.sleep(9999)
"""


@pytest.fixture
def check(backline, repo):
    return lambda *flags: backline.json("task", "--check", "--repo", repo, *flags)


@pytest.fixture
def needs_version(repo):
    commit(
        repo, {".gitignore": "_version.py\n", "pages.py": f"import _version\n{FILES['pages.py']}"}
    )
    (repo / "_version.py").write_text("v = 1\n")


def test_check_counts_the_detected_tests_and_leaves_nothing(check, backline, repo, home):
    found = check()

    assert found.code == 0
    assert found.item == {
        "test": "python3 -m unittest",
        "passed": 2,
        "failed": 0,
        "skipped": 0,
        "message": "`python3 -m unittest`: 2 passed.",
    }
    assert backline.only_item() == {} and list(home.work.iterdir()) == []
    assert len(git(repo, "worktree", "list").splitlines()) == 1


@pytest.mark.parametrize(
    ("files", "flags", "code"),
    [
        ({"pages.py": "def page(*_): pass\n"}, [], 0),
        ({"test_more.py": "import unittest, absent\n"}, [], 0),
        ({"test_pages.py": None}, [], 0),
        ({"test_pages.py": None}, ["--test", PYTEST], 0),
        ({}, ["--test", "exit 1"], 0),
        ({"test_pages.py": None, "PagesTest.java": ""}, [], 1),
        ({}, ["--test", "python3 -m unittest discover -p nothing"], 1),
        ({}, ["--setup", "exit 7"], 1),
        ({".backline.toml": "lint = 'no-such-linter'"}, [], 1),
    ],
)
def test_tests_that_fail_or_do_not_exist_are_no_obstacle(check, repo, files, flags, code):
    if files:
        commit(repo, files)
    found = check(*flags)
    assert found.code == code, found.item


@pytest.mark.parametrize(
    ("code", "ignored", "fix"),
    [
        ("open('.env')", {".env": "A=1"}, "--include .env"),
        ("raise RuntimeError", {}, "it may need an ignored file"),
        ("os.environ['DB_HOST']", {".env": "DB_HOST=x"}, "--include .env"),
        ("os.environ['DB_HOST']", {}, "--env DB_HOST"),
        ("import gen.tables", {"gen/tables.py": ""}, "--include gen"),
        ("import absent", {".env": "A=1"}, "--setup 'pip install -r requirements.txt pytest'"),
    ],
)
def test_what_the_sandbox_lacks_is_named_with_its_fix(check, repo, code, ignored, fix):
    files = {"conftest.py": f"import os\n{code}\n", ".gitignore": ".env\ngen\n"}
    commit(repo, files | {"requirements.txt": ""})
    for name, text in ignored.items():
        (repo / name).parent.mkdir(exist_ok=True)
        (repo / name).write_text(text)

    found = check("--test", PYTEST)

    assert found.code == 1 and fix in found.item["message"]
    assert found.item["message"].count("Pass --") <= 1


def test_check_warns_of_a_failing_step_after_the_tests_and_of_uncommitted_work(check, repo):
    (repo / "pages.py").write_text("raise ImportError")

    found = check("--test", f"{TESTS}; exit 1")

    assert (found.code, found.item["passed"]) == (0, 2)
    assert "would block" in found.item["message"] and "uncommitted" in found.item["message"]


def test_a_lint_command_that_hangs_is_not_usable(check, repo, monkeypatch):
    commit(repo, {".backline.toml": "lint = 'sleep 99'\ntest = 'true'"})
    monkeypatch.setenv("BACKLINE_TEST_SECONDS", "1")
    found = check()
    assert found.code == 1 and "`sleep 99`: It ran out of time" in found.item["message"]


def test_tests_that_import_an_installed_copy_are_not_usable(check, repo):
    test = "import shop, unittest\nclass A(unittest.TestCase):\n    def test_a(self): ..."
    commit(repo, {"src/shop/__init__.py": "", "test_pages.py": test})
    venv.create(repo / ".venv", symlinks=True)
    (next(repo.glob(".venv/lib/*/site-packages")) / "shop.py").touch()

    found = check()

    assert found.code == 1 and "--setup 'pip install -e .'" in found.item["message"]
    assert check("--test", f"PYTHONPATH=src {TESTS}").code == 0


def test_a_missing_ignored_file_blocks_for_free_until_it_is_included(
    task, agents, model, repo, needs_version
):
    blocked = task()
    assert (blocked.code, blocked.item["reason"], model.requests) == (3, "tests_unloadable", [])
    assert "--include _version.py" in blocked.item["message"]
    assert task().item["reason"] == "tests_unloadable" and not model.requests

    agents.script("Handover", coder_reply(write("pages.py", f"import _version\n{FIX['content']}")))
    item = task("--include", "_version.py").item

    assert (item["id"], item["state"]) == (blocked.item["id"], "done")
    assert "_version.py" not in git(repo, "ls-tree", "--name-only", item["branch"])


def test_only_a_persons_resume_makes_the_broken_tests_the_goal(
    task, backline, model, home, repo, needs_version
):
    commit(repo, {".backline.toml": "include = ['_version.py']"})  # Nobody has accepted it.
    task_id = task().item["id"]
    for _ in ("blocked", "canceled"):
        launch_in_dagster(home, task_id, {BACKFILL_TAG: "abcdefgh"})
        launch_in_dagster(home, task_id, {})
        item = task().item
        assert (item["reason"], item["include"]) == ("tests_unloadable", [])
        backline("cancel", task_id)
    assert backline.json("retry", task_id).item["reason"] == "tests_unloadable"
    assert not model.requests

    assert backline.json("resume", task_id).item["state"] == "done"


@pytest.mark.parametrize("command", [TESTS, PYTEST])
def test_a_hanging_test_is_named_before_any_call(task, model, repo, monkeypatch, command):
    commit(repo, {"test_bits.py": HANGS})
    monkeypatch.setenv("BACKLINE_TEST_SECONDS", "2" if command == TESTS else "6")

    item = task(test=f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {command}").item

    assert (item["reason"], model.requests) == ("tests_hang", [])
    assert "test_bits.py::test_hangs, at line 5" in item["message"]


def test_without_a_flag_the_detected_tests_must_keep_passing(task, agents):
    breaks = write("pages.py", FIX["content"].replace("size]", "size] or None"))
    own = f"{TESTS} test_full_pages"
    agents.script("Handover", coder_reply(breaks, tests=own), coder_reply(FIX))

    ran = task(test=None)

    assert "Test command (detected): python3 -m unittest" in ran.err
    assert (ran.item["state"], ran.item["loop_round"]) == ("done", 2)
    assert "test_past_the_end" in ran.item["bugs"][0]["text"]


def test_a_task_without_a_test_command_says_so(task, agents, repo):
    commit(repo, {"test_pages.py": None})
    agents.script("Handover", coder_reply(FIX, tests=TESTS))

    ran = task(test=None)

    assert ran.code == 0 and ran.item["test"] is None
    assert all("own tests are not run" in text for text in (ran.err, ran.item["message"]))


def test_only_what_was_typed_enters_the_id(task, repo):
    base = commit(repo, {".backline.toml": "setup = 'true'\nlint = 'true'"})
    item = task("--detach", "--trust", "--env", "TZ", test=None).item

    asked = {name: item[name] for name in ("goal", "repo", "agent", "model")}
    assert (item["test"], item["setup"]) == ("python3 -m unittest", "true")
    assert item["id"] == f"task-{digest(asked | {'test': None, 'setup': None}, base)}"


NODE = {"package.json": '{"scripts": {"test": "jest"}}'}
CASE = "import unittest\nclass A(unittest.TestCase): ..."


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"tests/test_a.py": "def test_a(): ..."}, "python3 -m pytest"),
        ({"tests/test_a.py": CASE, "tests/conftest.py": ""}, "python3 -m pytest"),
        ({"tests/test_a.py": CASE}, "python3 -m unittest discover -s tests"),
        ({"tests/test_a.py": CASE, "tests/__init__.py": ""}, "python3 -m unittest"),
        (NODE, "npm test"),
        ({"package.json": '{"scripts": {"test": "a", "tests-only": "b"}}'}, "npm run tests-only"),
        (NODE | {"pnpm-lock.yaml": ""}, "pnpm test"),
        (NODE | {"yarn.lock": ""}, "yarn test"),
        (NODE | {"test_a.py": "def test_a(): ..."}, "python3 -m pytest"),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, None),
        ({"package.json": "[oops"}, None),
        ({"Cargo.toml": "[workspace]"}, "cargo test --workspace --no-fail-fast"),
        ({"go.mod": "", "Makefile": "test:\n"}, "go test ./..."),
        ({"Makefile": "test := 1\ncheck: all\n"}, "make check"),
    ],
)
def test_the_command_is_detected(tmp_path, files, command):
    repo = Repository.open(make_repository(tmp_path / "other", files))
    project = Project(root=repo.root, git_dir=repo.git_dir, path=())
    assert Detector(repo, "HEAD").test_command(project) == command
