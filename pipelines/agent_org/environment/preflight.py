"""The pre-flight check: whether the tests can run in the sandbox, and if not, the cause and fix."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pipelines.agent_org.agents.protocol import NeedsPerson
from pipelines.agent_org.environment import spec as specs
from pipelines.agent_org.environment.detection import Detector
from pipelines.agent_org.environment.prepared import Environment
from pipelines.agent_org.evidence.assessment import assess_suite, check_problem
from pipelines.agent_org.evidence.paths import is_test_path
from pipelines.agent_org.evidence.runs import Counts, Outcome, TestRun
from pipelines.agent_org.request import TaskRequest
from resources.errors import WorkError
from resources.frozen import Frozen
from resources.home import Home
from resources.sandbox.private_inputs import is_dotenv, read_dotenv
from resources.sandbox.project import is_environment
from resources.system.files import make_folder
from resources.text import printable

_KNOWN_RUNNER = re.compile(r"\b(py\.?test|unittest|jest|vitest|mocha|(cargo|go|manage\.py) test)\b")
_NOT_INSTALLED = re.compile(
    r"No module named|Cannot find (module|package)|PackageNotFoundError|not found$"
    r"|no matching package|--offline|GOPROXY=off|ENOTCACHED",
    re.MULTILINE,
)
_LOAD_ERROR = re.compile(r"ImportError|ModuleNotFoundError|could not compile|error TS\d+")
_ERROR_LINE = re.compile(
    r"^E  |Error\b|Exception\b|\berror\b|Cannot find|No such file|not found|ImproperlyConfigured"
    r"|Failed to (load|resolve)|is not set|ENOENT"
)
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9_]{2,}\b")
_UNSET_VARIABLE = re.compile(r"KeyError: '([A-Z][A-Z0-9_]+)'|variable:? ['\"`]?([A-Z][A-Z0-9_]+)\b")
_NEVER_INCLUDED = re.compile(r"__pycache__|\.\w+_cache|target|\.tox|.*\.(pyc|log)")
_PYTHON_FRAME = re.compile(r'^  File "([^"\n]+)", line (\d+) in (\S+)$', re.MULTILINE)
_MODULE_SUFFIXES = (".py", ".so", ".js", ".mjs", ".cjs", ".ts", ".json", ".node")
_FIND_PACKAGE = "import importlib.util as u, sys; print(u.find_spec(sys.argv[1]).origin)"
_LINES_QUOTED = 4


class CheckResult(Frozen):
    """What `backline task --check` found."""

    usable: bool
    test: str | None
    counts: Counts = Counts()
    message: str


def check(home: Home, request: TaskRequest) -> CheckResult:
    """Run the pre-flight check alone. It stores no task and asks no model."""
    repo, commit = specs.open_repository(request.repo, request.base)
    spec = specs.resolve(home, request, repo, commit)
    make_folder(home.work)
    folder = Path(tempfile.mkdtemp(prefix="check-", dir=home.work))
    environment, run = Environment(spec, commit, folder, home.settings.test_seconds), None
    preflight = Preflight(environment, commit)
    try:
        environment.require_inputs()
        environment.run_set_up(commit)
        run = environment.test(spec.test, commit) if spec.test else None
        if run and (problem := preflight.problem(run) or preflight.wrong_copy_problem(run)):
            raise problem
        if spec.lint and (problem := preflight.lint_problem(environment.test(spec.lint, commit))):
            raise problem
        usable, message = bool(run or not preflight.has_tests), preflight.summary(run)
    except WorkError as error:
        usable, message = False, str(error)
    finally:
        environment.clean_up()
    if repo.has_uncommitted_work():
        message += "\nThis checked your last commit, without your uncommitted work."
    counts = (run and run.counts) or Counts()
    return CheckResult(usable=usable, test=spec.test, counts=counts, message=message)


class Preflight:
    """Judges test runs on the base commit, and compares the sandbox with the user's checkout."""

    def __init__(self, environment: Environment, commit: str) -> None:
        self._environment = environment
        self._commit = commit
        self._spec = environment.spec
        self._repo = environment.repo
        self._detector = Detector(environment.repo, commit)

    @property
    def has_tests(self) -> bool:
        return bool(self._detector.test_files)

    def lint_problem(self, run: TestRun) -> NeedsPerson | None:
        """Return why this lint command cannot show whether a change makes it worse."""
        if run.exit_code is None or run.over_limit:
            why = run.over_limit or "It ran out of time. BACKLINE_TEST_SECONDS allows more."
            return NeedsPerson("test_command_unusable", f"`{run.command}`: {why}")
        return self._start_problem(run)

    def _start_problem(self, run: TestRun) -> NeedsPerson | None:
        found = check_problem(run)
        if found and found.code in ("runner_missing", "command_not_found"):
            return self._explained("test_command_unusable", "cannot start", run)
        return None

    def problem(self, run: TestRun) -> NeedsPerson | None:
        """Return why these tests cannot check a change. Tests that run and fail are no problem."""
        if run.exit_code is None:
            where = self._hanging_test(run.output)
            return NeedsPerson(
                "tests_hang",
                f"`{run.command}` did not finish in {run.seconds:.0f} s on your commit. "
                f"{f'It was in {where}.' if where else f'It last printed:{_quoted(run)}'}\n"
                "Leave that test out with --test, or raise BACKLINE_TEST_SECONDS if it is only "
                "slow. Tests have no network.",
            )
        if run.over_limit:
            return NeedsPerson("test_command_unusable", f"`{run.command}`: {run.over_limit}")
        if found := self._start_problem(run):
            return found
        if self._loads_no_test(run):
            what = "skips every test" if run.passed and run.counts != Counts() else "loads no test"
            return self._explained("tests_unloadable", f"{what} in the sandbox", run)
        return None

    def wrong_copy_problem(self, run: TestRun) -> NeedsPerson | None:
        """Return a problem if the tests import an installed copy of a package under `src/`.

        Python's own search is only a sign, since a runner may add to it. So the tests run again
        with that package broken, and must notice.
        """
        files = self._repo.files(self._commit)
        package = next(
            filter(None, (re.fullmatch(r"src/(\w+)/__init__\.py", f) for f in files)), None
        )
        if not (package and run.counts and run.counts.passed and re.search("py", run.command)):
            return None
        find = shlex.join(["python3", "-c", _FIND_PACKAGE, package[1]])
        if "-packages/" not in (found := self._environment.test(find, self._commit).output.strip()):
            return None
        broken = self._repo.commit_files(self._commit, {package[0]: b"raise ImportError"}, "Probe")
        if self._environment.test(run.command, broken).counts != run.counts:
            return None
        return NeedsPerson(
            "tests_unloadable",
            f"`{run.command}` would not see a change to src/{package[1]}: it imports the copy at "
            f"{found}.\nInstall the project as editable, or pass --setup 'pip install -e .'",
        )

    def summary(self, run: TestRun | None) -> str:
        """Describe a run that has no problem, and whatever may keep some of its tests out."""
        if run is None:
            found = "Give one with --test." if self.has_tests else "It has no test files."
            return " ".join([specs.NO_TEST_COMMAND, found, *self._trust_advice()])
        lines = [f"`{run.command}`: {run.summary}."]
        if not run.passed:
            lines[0] += _quoted(run)
            lines += self._fixes(run)
        if run.counts != Counts() and assess_suite(run, run, ()).faults:
            why = run.cut_short or "nothing shows that all its tests ran"
            lines.append(
                f"A task would block at validation, unless it fixes this: {why}. "
                "If a step besides the tests fails, name only the tests with --test."
            )
        if run.counts and run.counts.skipped:
            lines.append("If your checkout skips fewer, see --env and --include.")
        return "\n".join([*lines, *self._trust_advice()])

    def _loads_no_test(self, run: TestRun) -> bool:
        if run.counts is None:
            is_runner = _KNOWN_RUNNER.search(f"{run.command}\n{run.output[:500]}")
            is_load_error = _LOAD_ERROR.search(run.output) or _NOT_INSTALLED.search(run.output)
            has_tests = self.has_tests or "cargo" in run.command
            return not run.passed and has_tests and bool(is_runner or is_load_error)
        unloaded = list(run.tests.values()).count(Outcome.UNLOADED)
        return run.counts.ran <= unloaded and bool(unloaded or self.has_tests)

    def _explained(self, reason: str, what: str, run: TestRun) -> NeedsPerson:
        fixes = list(self._fixes(run)) or [
            "If it works in your checkout, it may need an ignored file (--include PATH), a "
            "variable (--env NAME), a build (--setup COMMAND), or another --test."
        ]
        lines = [f"`{run.command}` {what}.{_quoted(run)}", *fixes, *self._trust_advice()]
        return NeedsPerson(reason, "\n".join(lines))

    def _trust_advice(self) -> list[str]:
        return [specs.trust_advice(self._spec)] if self._spec.untrusted else []

    def _fixes(self, run: TestRun) -> Iterator[str]:
        """Yield a fix for each thing that the errors name, and the sandbox lacks."""
        errors = "\n".join(_error_lines(run.output))
        named = {name for pair in _UNSET_VARIABLE.findall(errors) for name in pair if name}
        mentioned = set(_VARIABLE.findall(errors)) - set(self._spec.env)
        found_file = False
        for entry, is_ignored in self._absent_entries():
            path = self._repo.root / entry
            defined = read_dotenv(path).keys() & mentioned if is_dotenv(path) else set()
            if defined or _is_named(entry, errors):
                found_file, mentioned, shown = True, mentioned - defined, printable(entry)
                yield (
                    f"{shown} is ignored by git, so the sandbox lacks it. "
                    f"Pass --include {shlex.quote(shown)}"
                    if is_ignored
                    else f"{shown} is not committed. Commit it."
                )
        in_shell = {name for name in os.environ if name not in ("PATH", "HOME", "USER", "PWD")}
        for name in sorted(mentioned & (named | in_shell)):
            yield f"The sandbox lacks the variable {name}. Pass --env {name}"
        is_missing = run.exit_code == 127 or _NOT_INSTALLED.search(run.output)
        if is_missing and not found_file:
            command = self._detector.set_up_command(run.command)
            if command and re.search(rf"\b{command.split()[0]}: (command )?not found", run.output):
                yield f"Install {command.split()[0]}, or give another --test."
            elif self._spec.setup:
                yield f"`{self._spec.setup}` did not install that. Give another --setup."
            else:
                example = shlex.quote(command) if command else "COMMAND"
                yield f"Install what it needs, or pass --setup {example}"

    def _absent_entries(self) -> Iterator[tuple[str, bool]]:
        """Yield what the user's checkout has and the sandbox lacks, and whether git ignores it."""
        for is_ignored in (True, False):
            for listed in self._repo.untracked(ignored=is_ignored):
                entry = listed.rstrip("/")
                path = self._repo.root / entry
                is_shown = entry in self._spec.include or is_environment(path)
                if not (is_shown or _NEVER_INCLUDED.fullmatch(path.name) or _only_caches(path)):
                    yield entry, is_ignored

    def _hanging_test(self, output: str) -> str | None:
        """Name the test in Python's stack dump, or the last one that Go or cargo announced."""
        frames = []
        for escaped, line, name in _PYTHON_FRAME.findall(output):
            path = escaped.encode().decode("unicode_escape", errors="replace")
            file = re.sub(r".*/clean-\w+/", "", path).removeprefix(f"{self._repo.root}/")
            if not file.startswith(("/", "<")) and "-packages/" not in file:
                frames.append((printable(file), name, line))
        if frames:
            file, name, line = max(
                frames, key=lambda f: (f[1].startswith("test"), is_test_path(f[0]))
            )
            return f"{file}::{name}, at line {line}"
        announced = re.findall(r"(?m)^(?:=== RUN +|test (?=\S+ has been running))(\S+)", output)
        return str(announced[-1]) if announced else None


def _is_named(entry: str, errors: str) -> bool:
    """Whether errors name this file, as a path or as the module that it holds."""
    name = PurePosixPath(entry).name
    module = name.partition(".")[0] if name.endswith(_MODULE_SUFFIXES) else name
    as_path = rf"(?<![\w.-]){re.escape(name)}(?![\w.-]*\w)"
    as_module = rf"""['"`](\S*[./])?{re.escape(module)}(\.\w+)*['"`]"""
    is_word = name.isalnum()  # Such as `build`, which counts only inside a path.
    return bool(re.search(rf"{as_module}|{f'[/.]{name}/' if is_word else as_path}", errors))


def _only_caches(path: Path) -> bool:
    return path.is_dir() and all(_NEVER_INCLUDED.fullmatch(each.name) for each in path.glob("*"))


def _error_lines(output: str) -> list[str]:
    lines = (line.strip() for line in output.split("\n") if _ERROR_LINE.search(line))
    return list(dict.fromkeys(line for line in lines if not line.startswith(("=", "raise ", "_"))))


def _quoted(run: TestRun) -> str:
    """Return the first errors of a run, or its failing tests, or its last lines, each indented."""
    errors = _error_lines(run.output)
    errors = [line[1:].strip() for line in errors if line.startswith("E  ")] or errors
    errors = errors or list(run.failing)
    lines = errors[:_LINES_QUOTED] or run.output.strip().splitlines()[-_LINES_QUOTED:]
    return "".join(f"\n  {line[:300]}" for line in lines)
