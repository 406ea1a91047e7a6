"""How often coding tasks succeed with your model, judged by tests that its agents never see.

python -m benchmarks.task_success [--tasks FOLDER] [--keep FOLDER] [FLAGS FOR `backline task`]

Each task is a folder with `goal.md`, `repo/` and `hidden/`. It spends real money.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from resources.settings import load_settings

TASKS = Path(__file__).with_name("data") / "tasks"
OUTCOMES = ("solved", "false done", "blocked")
_BACKLINE = str(Path(sys.executable).with_name("backline"))


@dataclass(frozen=True)
class Result:
    name: str
    outcome: str
    # The grade of a done task's evidence, or the reason why another one stopped.
    detail: str
    usage: dict[str, Any]


def _git(repo: Path, *arguments: str) -> None:
    who = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid")
    alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *who, *arguments]
    subprocess.run(command, cwd=repo, env=os.environ | alone, check=True, capture_output=True)


def _commit(files: Path, repo: Path) -> None:
    shutil.copytree(files, repo, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    _git(repo, "init", "--initial-branch=main")
    _git(repo, "add", "--all")
    _git(repo, "commit", "--allow-empty", "--message", files.name)


def _task(home: Path, repo: Path, *flags: str) -> dict[str, Any]:
    command = [_BACKLINE, "task", "--repo", str(repo), "--trust", "--json", *flags]
    env = os.environ | {"BACKLINE_HOME": str(home), "BACKLINE_DATABASE_URL": ""}
    ran = subprocess.run(command, env=env, capture_output=True, text=True)
    if not ran.stdout:
        sys.exit(ran.stderr)
    return json.loads(ran.stdout)


def run_task(task: Path, scratch: Path, flags: list[str]) -> Result:
    """Run one task in a home of its own, so that it learns no skill from another."""
    repo, home = scratch / task.name / "repo", scratch / task.name / "home"
    _commit(task / "repo", repo)
    home.mkdir()
    if (settings := load_settings().home / "backline.toml").exists():
        shutil.copy(settings, home)
    item = _task(home, repo, "--goal-file", str(task / "goal.md"), *flags)
    if item["state"] != "done":
        return Result(task.name, "blocked", item["reason"], item["usage"])
    _git(repo, "checkout", "--detach", item["commit"])
    _commit(task / "hidden", repo)
    tested = _task(home, repo, "--check", *(flag for flag in flags if flag == "--no-sandbox"))
    outcome = "solved" if tested["passed"] and not tested["failed"] else "false done"
    return Result(task.name, outcome, item["verdict"]["evidence"]["grade"], item["usage"])


def report(results: list[Result]) -> str:
    counts = Counter(each.outcome for each in results)
    warned = sum(each.outcome == "false done" and each.detail == "weak" for each in results)
    calls, tokens = (sum(x.usage[key] for x in results) for key in ("calls", "total_tokens"))
    prices = [each.usage["usd"] for each in results if each.usage["usd"] is not None]
    money = f"${sum(prices):.4f}" if prices else "no price is set"
    return (
        f"{len(results)} tasks: {', '.join(f'{counts[each]} {each}' for each in OUTCOMES)}. "
        f"{warned} of the false ones had evidence graded weak.\n"
        f"Cost: {calls:,} calls, {tokens:,} tokens, {money}."
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tasks", type=Path, default=TASKS, metavar="FOLDER")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Work in this new folder.")
    options, flags = parser.parse_known_args(arguments)
    if not (tasks := sorted(goal.parent.absolute() for goal in options.tasks.glob("*/goal.md"))):
        parser.error(f"{options.tasks} has no folder with a goal.md.")
    for part in (task / name for task in tasks for name in ("repo", "hidden")):
        if not part.is_dir():
            parser.error(f"{part} is missing.")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already.")
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for task in tasks:
            results.append(
                result := run_task(task, Path(options.keep or scratch).absolute(), flags)
            )
            calls = result.usage["calls"]
            print(
                f"{task.name:<20} {result.outcome:<11} {result.detail}, {calls} calls", flush=True
            )
    print(report(results))


if __name__ == "__main__":
    main()
