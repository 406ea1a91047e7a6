"""What a task's commands are given, what its agents are told, and what may be committed."""

import venv

import pytest

from pipelines.agent_org.environment import manifests
from pipelines.agent_org.evidence.diffs.edits import FileEdit
from pipelines.agent_org.roles.plan import BenchmarkFile
from resources.runtime.tags import BACKFILL_TAG
from tests.support.driver import launch_in_dagster
from tests.support.fakes import messages_api as api
from tests.support.fakes.model_server import error
from tests.support.fakes.scripted_agents import (
    ACCEPTANCE,
    FILES,
    FIX,
    GOAL,
    PLAN,
    TESTS,
    coder_reply,
    plans,
    review,
    step,
    text_of,
    write,
)
from tests.support.repositories import commit, git

TOKEN, PASSWORD = "made-up-token-0451", "made up pa55word"
NEEDS_BOTH = "import os\nprint(os.environ['API_TOKEN'], open('.env').read())\n"
USES_DATES = write("pages.py", f"import lib_dates\n{FIX['content']}")


def run(command):
    return {"tool": "run", "command": command}


@pytest.fixture
def secrets(repo, monkeypatch):
    commit(repo, {".gitignore": ".env\n", "test_pages.py": NEEDS_BOTH + FILES["test_pages.py"]})
    (repo / ".env").write_text(f'export DB_PASSWORD="{PASSWORD}"\nMODE=test\n')
    monkeypatch.setenv("API_TOKEN", TOKEN)


def test_values_reach_the_tests_and_nothing_else(task, agents, model, repo, home, secrets):
    agents.script(
        "Handover",
        step(run("env > leak; cp .env copy; echo x > .env"), {"tool": "read", "path": "leak"}),
        coder_reply(FIX),
        coder_reply(run("rm leak copy")),
    )

    item = task("--include", ".env", "--env", "API_TOKEN").item

    assert (item["state"], item["include"], item["env"]) == ("done", [".env"], ["API_TOKEN"])
    sent = "\n".join(map(text_of, model.requests))
    assert "[masked API_TOKEN]" in sent and "MODE=[masked MODE]" in sent
    assert "copy holds the content of .env" in sent and "leak holds the content of API_" in sent
    stored = b"".join(path.read_bytes() for path in home.path.rglob("*") if path.is_file())
    everything = sent + stored.decode("latin-1") + git(repo, "log", "--all", "-p")
    assert TOKEN not in everything and PASSWORD not in everything
    assert PASSWORD in (repo / ".env").read_text()


def test_a_worker_that_lacks_an_input_blocks_and_names_it(
    task, backline, model, repo, secrets, monkeypatch
):
    task_id = task("--include", ".env", "--env", "API_TOKEN", "--detach").item["id"]
    monkeypatch.delenv("API_TOKEN")
    item = backline.json("resume", task_id).item
    assert item["reason"] == "variable_missing" and "API_TOKEN" in item["message"]

    monkeypatch.setenv("API_TOKEN", TOKEN)
    (repo / ".env").unlink()
    item = task().item  # A second submission keeps both.
    assert item["reason"] == "include_missing" and ".env" in item["message"]
    assert not model.requests


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--env", f"API_TOKEN={TOKEN}"], "only a variable's name"),
        (["--include", "../outside"], "not among the files"),
        (["--include", ".git/config"], "not among the files"),
        (["--include", "pages.py"], "is committed"),
    ],
)
def test_bad_inputs_are_refused(task, flags, cause):
    ran = task(*flags)
    assert ran.code == 2 and cause in ran.err and TOKEN not in ran.err


def test_the_config_files_inputs_need_trust_once_and_again_when_they_change(
    backline, repo, secrets
):
    config = f"test = '{TESTS}'\ninclude = ['.env']\nenv = ['API_TOKEN']\n"
    commit(repo, {".backline.toml": config})

    def check(*flags):
        return backline.json("task", "--check", "--repo", repo, *flags)

    first = check()
    assert (first.code, first.item["test"]) == (1, TESTS) and "--trust" in first.item["message"]
    assert (check("--trust").code, check().code) == (0, 0)
    commit(repo, {".backline.toml": f"{config}setup = 'exit 7'"})
    assert "--trust" in check().item["message"] and "exited with 7" not in check().item["message"]


@pytest.mark.parametrize("text", ["test = ", "tests = 'x'", "env = [1]", "test = ['a']"])
def test_a_bad_config_file_is_refused(task, repo, text):
    commit(repo, {".backline.toml": text})
    ran = task()
    assert ran.code == 2 and ".backline.toml" in ran.err


def test_lint_may_not_get_worse_and_agents_cannot_switch_it_off(task, agents, model, repo):
    config = "lint = '! grep -n TODO *.py'"
    files = {".backline.toml": config, "old.py": "# TODO\n", "AGENTS.md": "Indent with tabs.\n"}
    commit(repo, files | {"CLAUDE.md": "Write short names.\n"})
    agents.script(
        "Handover",
        coder_reply(FIX, write("new.py", "# TODO\n"), write(".backline.toml", "")),
        coder_reply(write("new.py", ""), write(".backline.toml", config)),
    )

    item = task().item

    assert (item["state"], item["loop_round"]) == ("done", 2)
    assert "from 1 problems to 2" in item["bugs"][0]["text"]
    assert ".backline.toml was changed" in item["bugs"][0]["text"]
    assert agents.asked("Judgement")
    for request in map(text_of, model.requests):
        assert "Indent with tabs." in request and "Write short names." in request


@pytest.fixture
def setup(repo):
    commit(repo, {"requirements.txt": "", ".gitignore": "lib_*\n"})
    # Stands in for an installer: it makes a module of each name, and knows no `typo`.
    return "! grep typo requirements.txt && for n in $(cat requirements.txt); do touch $n.py; done"


def test_a_new_dependency_is_shown_and_installed_after_resume(task, agents, backline, setup):
    agents.script(
        "Handover",
        coder_reply(USES_DATES, write("requirements.txt", "lib_typo\n")),
        coder_reply(write("requirements.txt", "lib_dates\n")),
    )

    item = task("--setup", setup).item
    assert item["reason"] == "dependencies_changed" and "+lib_typo" in item["message"]
    assert task("--setup", setup).item["reason"] == "dependencies_changed"

    item = backline.json("resume", item["id"]).item
    assert "cannot be installed" in agents.asked("Handover")[-1]
    assert item["reason"] == "dependencies_changed" and "+lib_dates" in item["message"]

    assert backline.json("resume", item["id"]).item["state"] == "done"
    assert len(agents.asked("Handover")) == 2


def test_a_test_that_a_new_dependency_breaks_is_the_changes_fault(
    task, agents, backline, repo, setup
):
    clashes = "bool(__import__('importlib.util').util.find_spec('lib_dates'))"
    commit(repo, {"test_old.py": ACCEPTANCE.split("self.")[0] + f"self.assertFalse({clashes})\n"})
    agents.script("Handover", coder_reply(USES_DATES, write("requirements.txt", "lib_dates\n")))
    agents.script("Judgement", "no idea")
    item = backline.json("resume", task("--setup", setup).item["id"]).item
    assert item["reason"] == "inconclusive_root_cause" and "test_old.py" in item["bugs"][0]["text"]


def test_only_a_persons_resume_accepts_a_dependency(task, agents, backline, home, setup):
    agents.script("Handover", coder_reply(USES_DATES, write("requirements.txt", "lib_dates\n")))
    task_id = task("--setup", setup).item["id"]

    for reason in ("dependencies_changed", "canceled"):
        launch_in_dagster(home, task_id, {BACKFILL_TAG: "abcdefgh"})
        launch_in_dagster(home, task_id, {})
        assert task("--setup", setup).item["reason"] == reason
        backline("cancel", task_id)

    assert backline.json("retry", task_id).item["reason"] == "dependencies_changed"
    assert not list(home.work.rglob("lib_dates.py"))
    assert backline.json("resume", task_id).item["state"] == "done"


def test_a_package_that_is_no_longer_declared_is_gone(task, agents, backline, setup):
    agents.script(
        "Handover",
        coder_reply(USES_DATES, write("requirements.txt", "lib_dates\n"), tests="false"),
        coder_reply(write("requirements.txt", "")),
        coder_reply(FIX),
    )

    item = backline.json("resume", task("--setup", setup).item["id"]).item

    assert item["state"] == "done"
    assert "No module named 'lib_dates'" in agents.asked("Handover")[-1]


@pytest.mark.parametrize(
    ("path", "before", "after", "asks"),
    [
        ("pyproject.toml", "[project]\nversion = '1'", "[project]\nversion = '2'", False),
        ("pyproject.toml", "[project]", "[project]\ndependencies = ['a']", True),
        ("pyproject.toml", None, "[tool.ruff]\nline-length = 9", False),
        ("pyproject.toml", "", "[tool.poetry.group.dev.dependencies]\na = '1'", True),
        ("package.json", '{"name": "a"}', '{"name": "b"}', False),
        ("package.json", "{}", '{"devDependencies": {"a": "1"}}', True),
        ("requirements.txt", "a\nb\n", "b  # Why.\na\n", False),
        ("go.mod", "module a\n", "module a\nrequire b v1\n", True),
        ("Cargo.lock", None, "version = 4", False),
    ],
)
def test_only_a_change_of_dependencies_needs_a_person(path, before, after, asks):
    edit = FileEdit(path, None if before is None else before.encode(), after.encode())
    assert manifests.changes_dependencies(edit) is asks


def test_a_large_or_binary_file_needs_the_plan_and_never_enters_the_history(task, agents, repo):
    design = [PLAN["sdd"][0] | {"files": ["pages.py", "icon.png", "data"]}]
    zeros = "mkdir data; head -c 9 /dev/zero | tee icon.png data/core > a.lock"
    junk = run(f"yes | head -c 9000000 > junk.txt; {zeros}")
    agents.script("Plan", plans(sdd=design))
    agents.script(
        "Handover", coder_reply(FIX, junk), coder_reply(run("rm -r junk.txt data a.lock"))
    )

    item = task().item

    told = agents.asked("Handover")[-1]
    assert item["state"] == "done" and "icon.png is" not in told
    assert all(f"{name} is binary or over" in told for name in ("junk.txt", "data/core", "a.lock"))
    added = git(repo, "log", "--format=", "--name-only", f"main..{item['branch']}").split()
    assert sorted(added) == ["icon.png", "pages.py", "test_full_pages.py"]


def test_new_tests_can_join_an_existing_file(task, agents, repo):
    added = {"path": "test_pages.py", "content": ACCEPTANCE.split("\n\n\n")[1], "append": True}
    check = [PLAN["benchmark"][0] | {"command": f"{TESTS} test_pages"}]
    agents.script("Plan", plans(test_files=[added], benchmark=check))

    item = task().item

    assert item["state"] == "done" and "such as test_pages.py" in agents.asked("Plan")[0]
    whole = git(repo, "show", f"{item['branch']}:test_pages.py")
    assert whole == f"{FILES['test_pages.py']}\n\n{added['content']}".strip()


def test_an_added_method_is_spaced_as_a_formatter_wants():
    added = BenchmarkFile(path="test_a.py", content="\n    def test_b(self): ...\n", append=True)
    assert added.whole(b"    a = 1") == b"    a = 1\n\n    def test_b(self): ...\n"


def test_agents_get_room_unless_the_provider_refuses_it(task, agents, model):
    def small_model(request):
        too_many = request.body["max_tokens"] > 8192
        return error(400, "max_tokens must be at most 8192") if too_many else coder_reply(FIX)

    agents.script("Handover", small_model)

    assert task().item["state"] == "done"
    assert [each.body["max_tokens"] for each in model.requests] == [16_384, 16_384, 4096, 16_384]


def test_claude_code_sees_the_set_up_and_an_editable_install_of_its_own_work(
    backline, claude, repo
):
    moved = {"pages.py": None, "src/pages.py": FILES["pages.py"], ".gitignore": ".venv\nbuilt\n"}
    commit(repo, moved)
    venv.create(repo / ".venv", symlinks=True)
    next(repo.glob(".venv/lib/*/site-packages")).joinpath("pages.pth").write_text(str(repo / "src"))
    design = PLAN["sdd"][0] | {"files": ["src/pages.py"]}
    claude.api.script("Plan", api.answer(PLAN | {"sdd": [design]}))
    claude.api.script(
        "Handover",
        api.tool("Read", file_path="$CWD/src/pages.py"),
        api.tool("Write", file_path="$CWD/src/pages.py", content=FIX["content"]),
        api.bash(f"cat built && {TESTS} test_full_pages"),
        api.answer(coder_reply()["answer"]),
    )
    claude.api.script("Review", api.answer(review()["answer"]))
    flags = ("--test", TESTS, "--agent", "claude", "--setup", "echo by the set-up > built")

    item = backline.json("task", GOAL, "--repo", repo, *flags).item

    tested = [each for each in claude.api.requests if each.tool_results][-1].tool_results[-1]
    assert tested.startswith("by the set-up") and tested.endswith("OK")
    assert item["state"] == "done" and git(repo, "status", "--short") == ""
