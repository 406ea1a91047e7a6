"""Run a command in a worktree, with the project's tools and none of the user's other files."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from shlex import quote

from resources.sandbox import mounts, process
from resources.sandbox.limits import LimitMonitor, Limits
from resources.sandbox.private_inputs import PrivateInputs
from resources.sandbox.process import SYSTEM, CommandResult, Mount, failure
from resources.sandbox.project import OFFLINE, Project, is_environment, program_folders, within
from resources.settings import load_settings

_HOME = Path("/run/backline/home")
_LAYER_SECONDS = 120
_USUAL_ENVIRONMENTS = (Path(".venv"), Path("venv"), Path("node_modules"))
SET_UP_HOME = Path(".backline-home")  # In the set-up's folder, so that they are removed together.
LAYER = Path(".backline-python")  # In that HOME.
# Tools fail on a cache that they cannot write, and do well without one.
_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
_HOME_CACHES = (".npm", ".cache/pip", ".cache/uv", ".cache/go-build")
_SHARED_BY_TOOLS = (".cache", ".config", ".local", ".local/share", ".local/state")


@dataclass(frozen=True)
class _View:
    """The mounts and options for one command, besides its worktree."""

    project: Project
    dependencies: Mapping[Path, Path] = field(default_factory=dict)  # Worktree entry to source.
    environments: tuple[Path, ...] = ()  # Entries whose programs come first.
    home: Path | None = None  # Writable, and kept. Without it, HOME lasts for one command.
    home_entries: Mapping[Path, Path] = field(default_factory=dict)
    layered: bool = False
    packages: Path | None = None  # In HOME.
    reports: Path | None = None
    network: bool = False


@dataclass(frozen=True)
class Launch:
    """How to start a command in a worktree. `wrapper` precedes it, and is empty if unconfined."""

    wrapper: list[str]
    variables: dict[str, str] = field(repr=False)
    mounts: list[Mount]
    monitor: LimitMonitor


class Sandbox:
    """Runs commands for one project. Thread-safe; commands in one folder run one at a time."""

    def __init__(
        self,
        project: Project,
        *,
        confined: bool = True,
        prepared: Path | None = None,
        inputs: PrivateInputs | None = None,
        stopping: Callable[[], bool] = lambda: False,
    ) -> None:
        self._project = project
        self._confined = confined
        self._prepared = prepared.resolve() if prepared else None
        self._stopping = stopping
        self.inputs = inputs or PrivateInputs()
        settings = load_settings()
        self._limits = Limits.of(settings)
        self._private = (settings.home.resolve(), Path.home().resolve())

    def launch(self, folder: Path) -> AbstractContextManager[Launch]:
        """Prepare a worktree as `run` does, for a caller that starts its own commands.

        Meanwhile the folder is locked. The caller must pass output through `inputs.mask`.
        """
        return self._launch(folder.resolve(), self._view())

    def run(
        self,
        command: str,
        folder: Path,
        seconds: float,
        *,
        env: Mapping[str, str] = {},
        reports: Path | None = None,
    ) -> CommandResult:
        """Run a shell command in the worktree `folder`, without the network."""
        try:
            view = self._view()
            if reports:
                reports.mkdir(parents=True, exist_ok=True)
                view = replace(view, reports=reports.resolve())
                env = {**env, "BACKLINE_REPORTS": str(view.reports)}
            result = self._run(command, folder.resolve(), seconds, view, env)
            if reports:
                _keep_plain_files(reports)
            return result
        except OSError as error:
            raise failure(f"{error}.") from error

    def set_up(self, command: str, folder: Path, seconds: float) -> CommandResult:
        """Run the user's set-up command, with the network. Pass `folder` on as `prepared`."""
        folder = folder.resolve()
        home = folder / SET_UP_HOME
        mounts.refuse_links(home)
        try:
            home.mkdir(exist_ok=True)
            own = replace(self._own_view(), home=home)
            layer = self._run(layer_command(), folder, _LAYER_SECONDS, own, {})
            if layer.exit_code != 0 and not self._confined:
                raise failure(f"pip would write to your own Python. {layer.output}")
            # The user's environments are left out, so that the command can make its own there.
            view = _View(
                self._project.for_set_up(),
                environments=_USUAL_ENVIRONMENTS,
                home=home,
                layered=True,
                network=True,
            )
            return self._run(command, folder, seconds, view, {})
        except OSError as error:
            raise failure(f"{error}.") from error

    def _view(self) -> _View:
        return self._prepared_view(self._prepared) if self._prepared else self._own_view()

    def _own_view(self) -> _View:
        root = self._project.root
        sources = {entry: (root / entry).resolve() for entry in self._project.environments}
        return _View(self._project, {entry: at for entry, at in sources.items() if at.is_dir()})

    def _prepared_view(self, folder: Path) -> _View:
        home, created = folder / SET_UP_HOME, created_in_checkout(folder)
        environments = tuple(entry for entry, at in created.items() if is_environment(at))
        packages = installed_packages(folder)
        usual = self._own_view().dependencies
        own = {at: to for at, to in usual.items() if not within(at, created)}
        return _View(
            self._project.after_set_up(home, environments),
            own | created,
            environments,
            home_entries={entry: home / entry for entry in created_at_home(folder)},
            layered=packages is not None,
            packages=packages,
        )

    def _run(
        self, command: str, folder: Path, seconds: float, view: _View, env: Mapping[str, str]
    ) -> CommandResult:
        with self._launch(folder, view) as launch:
            env = {**launch.variables, **env}
            ran = process.supervise(
                launch.wrapper, command, folder, env, seconds, self._stopping, launch.monitor
            )
        return ran.model_copy(update={"output": self.inputs.mask(ran.output)})

    @contextmanager
    def _launch(self, folder: Path, view: _View) -> Iterator[Launch]:
        dependencies = {at: to for at, to in view.dependencies.items() if to != folder / at}
        for entry, source in self.inputs.files.items():
            if not within(entry, dependencies.keys() - {entry}):
                mounts.refuse_links((folder / entry).parent)
                (folder / entry).parent.mkdir(parents=True, exist_ok=True)
                dependencies[entry] = source
        with (
            mounts.folder_lock(folder, self._stopping),
            mounts.mount_dependencies(folder, dependencies, mounted=self._confined) as placed,
            tempfile.TemporaryDirectory(prefix="backline-", ignore_cleanup_errors=True) as name,
        ):
            view = replace(view, dependencies={entry: dependencies[entry] for entry in placed})
            if self._confined:
                top, home, imports = self._project.root, _HOME, []
                visible = list(self._mounts(folder, view, Path(name)))
                wrapper = process.command_line(visible, top, network=view.network)
            else:
                top, home, visible, wrapper = folder, view.home or Path(name), [], []
                imports = list(self._project.source_folders(folder))
                for entry, source in view.home_entries.items():
                    (home / entry).parent.mkdir(parents=True, exist_ok=True)
                    (home / entry).symlink_to(source)
            first = [top / programs for programs in program_folders(view.environments)]
            first += [home / LAYER / "bin"] if view.layered else []
            imports += [home / view.packages] if view.packages else []
            variables = view.project.command_variables(home, first, imports)
            if not view.network:
                variables |= OFFLINE
                if (folder / "package.json").is_file():
                    variables["CI"] = "true"  # Or some of Node's runners wait for changes.
            variables |= self.inputs.variables
            in_memory = [each.at for each in visible if each.how in ("tmpfs", "tmp-overlay")]
            in_memory += [*process.TEMPORARY, Path("/dev/shm")] if self._confined else []
            on_disk = [folder, Path(name), *filter(None, [view.reports])]
            yield Launch(
                wrapper, variables, visible, LimitMonitor(self._limits, on_disk, in_memory)
            )

    def _mounts(self, folder: Path, view: _View, scratch: Path) -> Iterator[Mount]:
        project, root = self._project, self._project.root
        shown = [path for path in project.shown if not path.is_relative_to(self._private[0])]
        yield from (Mount("ro-bind-try", path, path) for path in shown)
        yield from (Mount("symlink", at, to) for at, to in project.links.items())
        # Rustup and cargo write notes beside the parts of their folders that are shown.
        for name in project.variables.keys() & {"RUSTUP_HOME", "CARGO_HOME"}:
            if not within(path := Path(project.variables[name]).resolve(), (*SYSTEM, root)):
                yield Mount("tmpfs", path)
        for path in (*self._private, project.git_dir):
            if path.is_dir() and within(path, (*SYSTEM, *shown)) and not within(path, [root]):
                yield Mount("tmpfs", path)
        yield Mount("bind", root, folder)
        yield from mounts.git_mounts(folder, root, project.git_dir, scratch, [*view.dependencies])
        for entry, source in view.dependencies.items():
            yield from _disposable(source, root / entry, scratch)
            if (source / "pip.conf").is_file():  # It may name an index with its password.
                yield process.hidden(root / entry / "pip.conf")
        yield Mount("bind", _HOME, view.home) if view.home else Mount("tmpfs", _HOME)
        for entry, source in view.home_entries.items():
            yield from _disposable(source, _HOME / entry, scratch)
        if view.reports:
            if view.reports.is_relative_to(root):
                mounts.refuse_links(folder / view.reports.relative_to(root))
            yield Mount("bind", view.reports, view.reports)


def _disposable(source: Path, at: Path, scratch: Path) -> Iterator[Mount]:
    """Show a file or a folder that a command may write to without changing `source`."""
    if source.is_dir():
        yield from process.writable_view(source, at)
    elif source.is_file():
        yield Mount("bind", at, Path(shutil.copy2(source, tempfile.mkdtemp(dir=scratch))))


def _keep_plain_files(reports: Path) -> None:
    """Delete links and pipes. Reports are read on the host, where they could leak or hang."""
    for parent, folders, names in os.walk(reports):
        for path in (Path(parent, name) for name in (*folders, *names)):
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                path.unlink()


def layer_command() -> str:
    """Return the command that creates the virtual environment that `pip install` writes to."""
    script = files(__package__).joinpath("python_layer.py").read_text()
    return f'if command -v python3; then python3 -I -c {quote(script)} "$HOME/{LAYER}"; fi'


def created_in_checkout(folder: Path) -> dict[Path, Path]:
    """Map each entry that the set-up created in its checkout to its resolved path."""
    return {
        entry: (folder / entry).resolve()
        for entry in mounts.untracked(folder)
        if entry != SET_UP_HOME and entry.name not in _CACHES and _stays_in(folder / entry, folder)
    }


def created_at_home(folder: Path, below: Path = Path()) -> Iterator[Path]:
    """Yield the entries that the set-up created in HOME.

    Folders that all tools share are listed by child, so that they stay writable.
    """
    for path in (folder / SET_UP_HOME / below).glob("*"):
        entry = below / path.name
        if str(entry) in _HOME_CACHES or not _stays_in(path, folder):
            continue
        if str(entry) in _SHARED_BY_TOOLS:
            yield from created_at_home(folder, entry)
        else:
            yield entry


def installed_packages(folder: Path) -> Path | None:
    """Return the folder in HOME where `pip install` put packages, if any."""
    for package in (folder / SET_UP_HOME / LAYER).glob("lib/*/site-packages/*.dist-info"):
        return package.parent.relative_to(folder / SET_UP_HOME)
    return None


def _stays_in(path: Path, folder: Path) -> bool:
    """Whether `path` resolves inside `folder`. A mount would follow a link to anywhere."""
    return path.exists() and path.resolve().is_relative_to(folder)
