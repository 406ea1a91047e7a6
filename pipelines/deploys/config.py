"""The deploy config file: how a service is installed, started, checked and monitored."""

import re
import shlex
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, SecretStr, ValidationError, field_validator

from resources.errors import Refused
from resources.frozen import Frozen
from resources.git import Repository
from resources.system.files import absolute, resolve_path
from resources.text import from_unicode, printable

_MAX_BYTES = 100_000


def _command(value: Any) -> Any:
    """Accept a shell command as a string or as a list of arguments."""
    is_words = isinstance(value, list) and all(isinstance(word, str) for word in value)
    line = shlex.join(value) if is_words else value
    if isinstance(line, str) and (not line.strip() or "\0" in line):
        raise ValueError("it must be a command")
    return line


Command = Annotated[str, BeforeValidator(_command)]
Seconds = Annotated[float, Field(gt=0, le=10**8)]


class RepairConfig(Frozen):
    """The `[mend]` table: the commands of the tasks that repair recorded bugs."""

    model_config = ConfigDict(extra="forbid")

    test: Command | None = None
    setup: Command | None = None


class Policy(Frozen):
    """The part of a config that is stored in the home, for sensors and commands. No secrets."""

    repo: Path
    port: int = Field(ge=0, le=65535, strict=True)
    itself: bool = False
    window_seconds: Seconds = 86_400
    window_tasks: int = Field(20, ge=1, le=10**9)
    sample_seconds: Seconds = 30
    mend: RepairConfig | None = None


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
    hang_seconds: Seconds | None = None

    @field_validator("health")
    @classmethod
    def _url_path(cls, path: str) -> str:
        if not (path.startswith("/") and path.isascii() and path.isprintable() and " " not in path):
            raise ValueError("it must be a URL's path, such as /health")
        return path

    @field_validator("host")
    @classmethod
    def _host_name(cls, host: str) -> str:
        if not re.fullmatch(r"(?:[\w:%-]{1,63}(?:\.|\Z)){0,20}", host, re.ASCII):
            raise ValueError("it must be an address or a host's name, such as 127.0.0.1")
        return host

    @property
    def hang_limit(self) -> float:
        """How long the live release may give no answer. Backline first restarts its own parts."""
        return self.hang_seconds or (180 if self.itself else 30)

    @property
    def policy(self) -> Policy:
        return Policy.model_validate(self.model_dump())


def load_config(path: Path) -> Config:
    """Read a config, make its paths absolute, and detect whether it deploys Backline itself."""
    path = absolute(path)
    table = _read(path)
    try:
        config = Config.model_validate(table)
    except ValidationError as error:
        raise Refused(f"{path}: {' '.join(map(_describe_error, error.errors()))}") from None
    repo = Repository.open(_resolve(path, str(config.repo)))
    itself = config.itself
    if "itself" not in table and repo.find("HEAD") is not None:
        itself = repo.read("HEAD", "backline/definitions.py") is not None
    if itself and config.host not in ("127.0.0.1", "::1", "localhost"):
        raise Refused(f"{path}: `host` must be loopback for Backline, since Dagster has no login.")
    resolved: dict[str, Any] = {"repo": repo.root, "itself": itself}
    if database := config.database and config.database.get_secret_value():
        if "://" not in database and "password=" not in database:
            resolved["database"] = SecretStr(str(_resolve(path, database)))
        elif not database.startswith(("postgresql://", "postgres://")):
            raise Refused(f"{path}: `database` must be a SQLite file or a postgresql:// URL.")
    return config.model_copy(update=resolved)


def _resolve(config: Path, value: str) -> Path:
    if "\0" in value:
        raise Refused(f"{config}: a path cannot hold a NUL character.")
    return resolve_path(config.parent, value)


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise Refused(f"{path} is over {_MAX_BYTES // 1000} kB, so it is not a deploy config.")
        return tomllib.loads(from_unicode(content))
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"{path} is not valid TOML: {error}.") from None


def _describe_error(problem: Any) -> str:
    name = printable(".".join(map(str, problem["loc"])))
    if problem["type"] == "missing":
        return f"`{name}` is missing."
    if problem["type"] == "extra_forbidden":
        return f"There is no setting `{name}`."
    return f"`{name}` is wrong: {problem['msg'].removeprefix('Value error, ')}."
