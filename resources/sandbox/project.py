"""Record a repository and the tools of the shell that submitted a task."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from pydantic import Field

from resources.frozen import Frozen
from resources.sandbox.bubblewrap import SYSTEM
from resources.sandbox.git_mounts import untracked
from resources.sandbox.toolchains import Toolchains, behind_shims

_USUAL_PROGRAMS = ("git", "pytest", "uv", "ruff", "rg")
_ACTIVE = ("VIRTUAL_ENV", "CONDA_PREFIX")
_PASSED = (*_ACTIVE, "JAVA_HOME", "GOROOT", "RUSTUP_TOOLCHAIN", "TZ")
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
)
_FOR_DOWNLOADS = re.compile(
    r"(HTTPS?|ALL|NO)_PROXY|PIP_((EXTRA_)?INDEX_URL|TRUSTED_HOST|NO_INDEX)"
    r"|UV_((EXTRA_)?INDEX_URL|(DEFAULT_)?INDEX|NATIVE_TLS)|NPM_CONFIG_REGISTRY|GO(PROXY|SUMDB)",
    re.IGNORECASE,
)
# A user name, a query, or a part of the path that is long enough to be a token.
_CREDENTIAL = re.compile(r"[@?]|/[\w=-]{20,}(/|$)")


class Project(Frozen):
    """A repository and its tools.

    It is stored with the task, so that a daemon with another PATH runs the same tools.
    """

    root: Path
    git_dir: Path
    environments: tuple[Path, ...] = ()  # Relative to the root.
    path: tuple[Path, ...] = (Path("/usr/local/bin"), Path("/usr/bin"), Path("/bin"))
    shown: tuple[Path, ...] = ()
    links: dict[Path, Path] = Field(default_factory=dict)
    variables: dict[str, str] = Field(default_factory=dict)
    download_variables: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def here(cls, root: Path, git_dir: Path, commands: Sequence[str] = ()) -> Self:
        """Inspect the repository, this shell's environment, and the programs in `commands`."""
        tools = Toolchains()
        tools.follow(root.absolute())
        root, git_dir = root.resolve(), _common_git_dir(git_dir.resolve())
        environments = [entry for entry in untracked(root) if is_environment(root / entry)]
        path = list(dict.fromkeys(_search_path(root, environments)))
        for folder in (*path, *(root / entry / "bin" for entry in environments)):
            tools.add_folder(folder)
        for word in (*_USUAL_PROGRAMS, *_words(commands)):
            word = os.path.expanduser(word)  # noqa: PTH111 (it leaves an unknown user alone)
            if word.startswith("/"):
                tools.add_program(Path(word))
            elif "/" not in word and (found := shutil.which(word, path=_joined(path))):
                tools.add_program(Path(found))
        variables = {name: os.environ[name] for name in _PASSED if os.environ.get(name)}
        variables |= _libraries(tools, path)
        downloads = {
            name: value
            for name, value in os.environ.items()
            if _FOR_DOWNLOADS.fullmatch(name) and not _CREDENTIAL.search(value)
        }
        for name in _CERTIFICATES:
            if os.environ.get(name, "").startswith("/"):
                downloads[name] = os.environ[name]
                tools.show(Path(downloads[name]))
        shown = _outermost(tools.shown, root)
        return cls(
            root=root,
            git_dir=git_dir,
            environments=tuple(environments),
            path=tuple(path),
            shown=tuple(shown),
            links={at: to for at, to in tools.links.items() if not within(at, (*SYSTEM, root))},
            variables=variables,
            download_variables=downloads,
        )


def is_environment(folder: Path) -> bool:
    signs = (folder / "pyvenv.cfg", folder / "conda-meta")
    named = folder.name == "node_modules" and folder.is_dir()
    return named or any(os.access(sign, os.R_OK) for sign in signs)


def program_folders(environments: Iterable[Path]) -> list[Path]:
    """Return the `bin` folders of the top-level environments, `.venv` first."""
    top = sorted((each for each in environments if len(each.parts) == 1), key=_sort_key)
    return [each / (".bin" if each.name == "node_modules" else "bin") for each in top]


def within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _sort_key(environment: Path) -> tuple[bool, str]:
    return environment.name not in (".venv", "venv"), environment.name


def _common_git_dir(git_dir: Path) -> Path:
    """Return the shared git folder, since the user's checkout may be a linked worktree."""
    pointer = git_dir / "commondir"
    return (git_dir / pointer.read_text().strip()).resolve() if pointer.is_file() else git_dir


def _search_path(root: Path, environments: Sequence[Path]) -> Iterator[Path]:
    active = [Path(os.environ[name]) for name in _ACTIVE if os.environ.get(name)]
    yield from (prefix / "bin" for prefix in active if prefix.is_relative_to(root))
    yield from (root / folder for folder in program_folders(environments))
    if virtual := os.environ.get("VIRTUAL_ENV"):
        yield Path(virtual, "bin").absolute()
    for folder in os.get_exec_path():
        if folder.startswith("/"):
            yield from behind_shims(Path(folder), root)
    yield from (prefix.absolute() / "bin" for prefix in active)
    yield from (Path("/usr/bin"), Path("/bin"))


def _words(commands: Sequence[str]) -> Iterator[str]:
    for command in commands:
        words = shlex.shlex(command, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        try:
            yield from words
        except ValueError:  # An open quote. The shell will say so.
            yield from command.split()


def _libraries(tools: Toolchains, path: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """Yield variables for the library folders that tools would look for under the real HOME."""
    for name, usual, program, parts in (
        ("RUSTUP_HOME", ".rustup", "rustup", ("toolchains", "settings.toml")),
        ("CARGO_HOME", ".cargo", "cargo", ("registry",)),
        ("GOMODCACHE", "go/pkg/mod", "go", ("*",)),
        ("PYTHONUSERBASE", ".local", "python3", ("lib/python*",)),
    ):
        folder = Path(os.environ.get(name) or Path.home() / usual).absolute()
        if shutil.which(program, path=_joined(path)):
            for found in (found for part in parts for found in folder.glob(part)):
                tools.show(found)
                yield name, str(folder)


def _outermost(paths: Iterable[Path], root: Path) -> list[Path]:
    kept: list[Path] = []
    for path in sorted(paths):
        holds_too_much = root.is_relative_to(path) or Path.home().resolve().is_relative_to(path)
        if not holds_too_much and not within(path, (*SYSTEM, root, *kept)):
            kept.append(path)
    return kept


def _joined(path: Sequence[Path]) -> str:
    return os.pathsep.join(map(str, path))
