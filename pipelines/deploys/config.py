"""A deploy config: what a service is, and how it is started, checked and watched."""

import shlex
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, SecretStr, ValidationError, field_validator

from resources.errors import Refused
from resources.frozen import Frozen
from resources.git import Repository
from resources.system.files import absolute, starting_at
from resources.text import from_unicode, printable


def _command(typed: Any) -> Any:
    """A line for the shell, or a list of its words."""
    is_words = isinstance(typed, list) and all(isinstance(word, str) for word in typed)
    line = shlex.join(typed) if is_words else typed
    if isinstance(line, str) and (not line.strip() or "\0" in line):
        raise ValueError("it must be a command")
    return line


Command = Annotated[str, BeforeValidator(_command)]
Seconds = Annotated[float, Field(gt=0, le=10**8)]


class Mend(Frozen):
    model_config = ConfigDict(extra="forbid")

    test: Command | None = None
    setup: Command | None = None


class Policy(Frozen):
    """The part of a config that is stored in the home, for sensors and commands. No secrets."""

    repo: Path
    port: int = Field(ge=0, le=65535, strict=True)
    itself: bool = False
    window_seconds: Seconds = 86_400
    window_tasks: int = Field(20, ge=1)
    sample_seconds: Seconds = 30
    mend: Mend | None = None


class Config(Policy):
    model_config = ConfigDict(extra="forbid")

    install: Command | None = None
    start: Command
    canary: Command
    health: str
    host: str = "127.0.0.1"
    database: SecretStr | None = None
    secrets: tuple[str, ...] = ()
    install_seconds: Seconds = 900
    start_seconds: Seconds = 60
    canary_seconds: Seconds = 120
    drain_seconds: Seconds = 200

    @field_validator("health")
    @classmethod
    def _url_path(cls, path: str) -> str:
        if not (path.startswith("/") and path.isascii() and path.isprintable() and " " not in path):
            raise ValueError("it must be a URL's path, such as /health")
        return path

    @property
    def policy(self) -> Policy:
        return Policy.model_validate(self.model_dump())


def load_config(path: Path) -> Config:
    """Its paths become absolute, and a repository that is Backline's own is recognised."""
    path = absolute(path)
    table = _read(path)
    try:
        config = Config.model_validate(table)
    except ValidationError as error:
        raise Refused(f"{path}: {' '.join(map(_explain, error.errors()))}") from None
    repo = Repository.open(_beside(path, str(config.repo)))
    itself = config.itself if "itself" in table else _is_backline(repo)
    if itself and config.host not in ("127.0.0.1", "::1", "localhost"):
        raise Refused(f"{path}: `host` must be loopback for Backline, since Dagster has no login.")
    known: dict[str, Any] = {"repo": repo.root, "itself": itself}
    if database := config.database and config.database.get_secret_value():
        if "://" not in database and "password=" not in database:
            known["database"] = SecretStr(str(_beside(path, database)))
        elif not database.startswith(("postgresql://", "postgres://")):
            raise Refused(f"{path}: `database` must be a SQLite file or a postgresql:// URL.")
    return config.model_copy(update=known)


def _beside(config: Path, typed: str) -> Path:
    if "\0" in typed:
        raise Refused(f"{config}: a path cannot hold a NUL character.")
    return starting_at(config.parent, typed)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(from_unicode(path.read_bytes()))
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise Refused(f"{path} is not valid TOML: {error}.") from None


def _explain(problem: Any) -> str:
    name = printable(".".join(map(str, problem["loc"])))
    if problem["type"] == "missing":
        return f"`{name}` is missing."
    if problem["type"] == "extra_forbidden":
        return f"There is no setting `{name}`."
    return f"`{name}` is wrong: {problem['msg'].removeprefix('Value error, ')}."


def _is_backline(repo: Repository) -> bool:
    return (
        repo.find("HEAD") is not None and repo.read("HEAD", "backline/definitions.py") is not None
    )
