"""Decides a task's commands, files and variables, from the flags, the config file and detection."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pipelines.agent_org.environment.config import CONFIG_FILE, RepositoryConfig
from pipelines.agent_org.environment.detection import Detector
from pipelines.agent_org.evidence import shell
from pipelines.agent_org.evidence.paths import is_among
from pipelines.agent_org.records import EnvironmentSpec, clean
from pipelines.agent_org.request import TaskRequest
from resources.errors import Refused
from resources.git import Repository
from resources.home import Home
from resources.sandbox import Project, why_unavailable
from resources.system.files import absolute
from resources.text import printable, storable
from resources.translation import N_, _

DETECTED = "detected"
NO_TEST_COMMAND = N_("There is no test command, so the repository's own tests are not run.")


def open_repository(path: Path, ref: str | None = None) -> tuple[Repository, str]:
    """Return the repository and the commit to start from, or refuse what a task cannot use."""
    repo = Repository.open(absolute(path))
    branch = repo.current_branch()
    if (commit := repo.find(ref or "HEAD")) is None:
        if ref:
            raise Refused(
                _(
                    "base: {repo} has no branch, tag or commit {ref}.",
                    repo=repo.root,
                    ref=printable(ref),
                )
            )
        raise Refused(
            _("The branch {branch} has no commits. Make one, or switch to another.", branch=branch)
        )
    for name in (str(repo.root), str(repo.git_dir), branch or ""):
        if storable(name) != name:
            raise Refused(f"{printable(name)} is not a plain UTF-8 name. Rename it.")
    return repo, commit


def target_branch(repo: Repository, ref: str | None, commit: str) -> str | None:
    """Return the branch to merge into: `ref`, or else the current one if it holds the commit."""
    if ref and repo.find(f"refs/heads/{ref}") == commit and not re.search(r"[~^@]", ref):
        return ref
    holds_it = repo.find("HEAD") and repo.is_ancestor(commit, "HEAD")
    return repo.current_branch() if holds_it else None


def resolve(home: Home, request: TaskRequest, repo: Repository, commit: str) -> EnvironmentSpec:
    """A flag comes before the config file, and that before detection. Lists are joined."""
    if not request.no_sandbox and (cause := why_unavailable()):
        raise Refused(
            _("{cause} --no-sandbox runs the agents' commands with all your rights.", cause=cause)
        )
    config = RepositoryConfig.read(repo, commit)
    if request.trust:
        config.trust(home, repo)
    untrusted = None if config.is_trusted(home, repo) else config.needing_trust
    if untrusted:
        config = config.untrusted()

    commands: dict[str, str | None] = {}
    origins: dict[str, str] = {}
    programs: list[str] = []
    for name, what in (("test", "test"), ("setup", "set-up"), ("lint", "lint")):
        if (typed := getattr(request, name, None)) is not None:
            commands[name] = clean(typed, f"{what} command")
            programs.append(typed)
        elif written := getattr(config, name):
            commands[name], origins[name] = clean(written, f"{what} command"), CONFIG_FILE
            # A stranger's file may name programs on PATH, but not have any other path mounted.
            programs += [word for step in shell.steps(written) for word in step if _is_name(word)]
    project = Project.here(repo.root, repo.git_dir, commands=programs)
    if "test" not in commands and (found := Detector(repo, commit).test_command(project)):
        commands["test"], origins["test"] = found, DETECTED

    tracked = repo.files(commit)
    included = [_entry(repo, tracked, path) for path in (*request.include, *config.include)]
    return EnvironmentSpec(
        repo=repo.root,
        project=project,
        test=commands.get("test"),
        setup=commands.get("setup"),
        lint=commands.get("lint"),
        include=tuple(dict.fromkeys(included)),
        env=tuple(dict.fromkeys((*request.env, *config.env))),
        confined=not request.no_sandbox,
        origins=origins,
        untrusted=untrusted,
    )


def notices(spec: EnvironmentSpec) -> Iterator[str]:
    """Yield what the user should know about the commands and inputs of a task."""
    if spec.test is None:
        yield f"{NO_TEST_COMMAND} Give one with --test."
    elif origin := spec.origins.get("test"):
        yield f"Test command ({origin}): {printable(spec.test)}"
    if given := ", ".join((*spec.include, *spec.env)):
        yield f"The sandbox is given {given}."
    if spec.untrusted:
        yield trust_advice(spec)


def trust_advice(spec: EnvironmentSpec) -> str:
    return f"{CONFIG_FILE} asks for {spec.untrusted}. That is ignored until you pass --trust once."


def _is_name(word: str) -> bool:
    return word.replace("-", "").replace("_", "").replace(".", "").isalnum()


def _entry(repo: Repository, tracked: list[str], typed: str) -> str:
    """Return an included path from the repository's root. Only its last part may be a link."""
    path = Path(os.path.normpath(repo.root / os.path.expanduser(typed)))  # noqa: PTH111
    path = path.parent.resolve() / path.name
    if repo.root not in path.parents or ".git" in path.relative_to(repo.root).parts:
        raise Refused(f"include: {typed} is not among the files of {repo.root}.")
    entry = str(path.relative_to(repo.root))
    if any(is_among(file, [entry]) or is_among(entry, [file]) for file in tracked):
        raise Refused(
            f"include: {typed} is committed, or has committed files. Name an ignored one."
        )
    return entry
