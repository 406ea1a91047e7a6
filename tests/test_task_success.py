"""The runner that measures how often coding tasks succeed, and the tasks that ship with it."""

import shutil
import subprocess
import sys

import pytest

from benchmarks import task_success
from tests.support.fakes.scripted_agents import (
    ACCEPTANCE,
    FILES,
    ScriptedAgents,
    plans,
    text_of,
)


@pytest.mark.parametrize("task", sorted(task_success.TASKS.iterdir()), ids=lambda task: task.name)
def test_the_hidden_tests_fail_until_the_solution_is_applied(task, tmp_path):
    passes = []
    for part in ("repo", "hidden", "solution"):
        shutil.copytree(task / part, tmp_path / "task", dirs_exist_ok=True)
        command = [sys.executable, "-B", "-m", "unittest"]
        passes.append(not subprocess.run(command, cwd=tmp_path / "task").returncode)
    assert passes == [True, False, True]


def test_solved_false_and_blocked_tasks_are_told_apart(model, tmp_path, capsys):
    wants = {"solved": "[3, 4])", "false": "[])", "unclear": "[])"}
    for name, expected in wants.items():
        files = {f"repo/{path}": text for path, text in FILES.items()}
        files |= {"goal.md": name, "hidden/test_secret.py": ACCEPTANCE.replace("[3, 4])", expected)}
        for path, text in files.items():
            (file := tmp_path / "tasks" / name / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)

    def plan(request):
        return plans(question="Why?" * ("## Goal\nunclear" in text_of(request)))

    ScriptedAgents(model).script("Plan", plan)

    task_success.main(["--tasks", str(tmp_path / "tasks"), "--model", "mine"])

    out = capsys.readouterr().out
    assert "3 tasks: 1 solved, 1 false done, 1 blocked" in out and "7 calls" in out
    assert {request.body["model"] for request in model.requests} == {"mine"}
    assert not any("test_secret" in text_of(request) for request in model.requests)
