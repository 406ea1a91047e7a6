"""Settings: the environment first, then `backline.toml` in the home."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import platformdirs
from pydantic import (
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from resources.errors import Refused
from resources.frozen import Frozen
from resources.system.files import resolve_path, write_or_explain
from resources.text import from_unicode

DEFAULT_MODEL = "gpt-6-luna"
SETTINGS_FILE = "backline.toml"
# The copy of it that `backline up` keeps. Only a process whose variable names it falls back on it.
LAST_GOOD_FILE = f".{SETTINGS_FILE}.good"
LAST_GOOD_VARIABLE = "BACKLINE_LAST_GOOD_SETTINGS"
# It knows what the pipelines would refuse. Named, because it is above this package.
_REGISTRY_MODULE = "backline.registry"
# Dagster's storage and launcher are set up from these, once.
_FIXED_WHILE_UP = ("database_url", "broker_url")
_SHORTEST_TOKEN = 16
# Far above any real use, and within what dates, timers and the databases' integers can hold.
_MAX_COUNT, _MAX_SECONDS, _MAX_LEASE_SECONDS, _MAX_DAYS = 10**9, 10**8, 10**6, 36_500
_REDIS_URL = re.compile(r"rediss?://([^/?#@]*@)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/\d*)?(\?\S*)?")
# Whatever lets Backline spend, publish or notify.
_NOT_FOR_A_CANDIDATE = (
    "openai_api_key",
    "openai_base_url",
    "model",
    "fallback_model",
    "whisper_url",
    "whisper_key",
    "library",
    "bilibili_cookies",
    "bilibili_url",
    "webhook_url",
    "broker_url",
)


class Price(Frozen):
    """US dollars per million tokens: `{"input": 1, "output": 4}`, `[1, 4]`, or one number."""

    input: float = Field(ge=0, le=_MAX_COUNT, allow_inf_nan=False)
    output: float = Field(ge=0, le=_MAX_COUNT, allow_inf_nan=False)
    # For input that the provider reads from its cache. None means the same as `input`.
    cached_input: float | None = Field(None, ge=0, le=_MAX_COUNT, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, int | float):
            return {"input": value, "output": value}
        if isinstance(value, list) and len(value) == 2:
            return {"input": value[0], "output": value[1]}
        return value

    def of(self, prompt_tokens: int, completion_tokens: int, cached_tokens: int = 0) -> float:
        cached = self.input if self.cached_input is None else self.cached_input
        sent = (prompt_tokens - cached_tokens) * self.input + cached_tokens * cached
        return (sent + completion_tokens * self.output) / 1e6


class Settings(BaseSettings):
    """Every setting. `docs/reference/settings.md` explains each."""

    model_config = SettingsConfigDict(
        env_prefix="BACKLINE_", env_ignore_empty=True, frozen=True, allow_inf_nan=False
    )

    home: Path
    # Where `backline up` was started: its children take relative paths from here.
    start_folder: Path | None = None
    database_url: SecretStr | None = None
    # A release on trial, on a copy of the real database. It comes before the settings it drops.
    candidate: bool = False
    broker_url: SecretStr | None = None
    fleet_runs: int = Field(100, ge=1, le=_MAX_COUNT)

    openai_api_key: SecretStr | None = Field(None, validation_alias="openai_api_key")
    openai_base_url: str | None = Field(None, validation_alias="openai_base_url")
    model: str | None = None
    fallback_model: str | None = None
    local_model: str | None = None
    extra_body: dict[str, Any] = Field(default_factory=dict)
    prices: dict[str, Price] = Field(default_factory=dict)
    to: str | None = None

    whisper_model: str = "openai/whisper-tiny"
    whisper_url: str | None = None
    whisper_key: SecretStr | None = None
    whisper_language: str | None = None
    align_model: str = "openai/whisper-base"
    songbook: Path | None = None
    review_songs: bool = False
    library: Path | None = None
    # Each streamer's options for `backline stream`. The stream's request checks them.
    streamers: dict[str, dict[str, Any]] = Field(default_factory=dict)
    recorder_folders: Annotated[tuple[Path, ...], NoDecode] = ()
    broadcast_end_seconds: float = Field(600, ge=0, le=86_400)
    bilibili_cookies: SecretStr | None = None
    bilibili_url: str | None = None
    # Templates and collections. The publisher checks them.
    bilibili: dict[str, Any] = Field(default_factory=dict)

    agent: Literal["loop", "claude"] = "loop"
    planner_model: str | None = None
    coder_model: str | None = None
    reviewer_model: str | None = None
    judge_model: str | None = None
    agent_steps: int = Field(40, ge=1, le=_MAX_COUNT)
    agent_context_tokens: int = Field(60_000, ge=4000, le=_MAX_COUNT)
    agent_max_tokens: int = Field(16_384, ge=16, le=_MAX_COUNT)
    claude_command: str = "claude"
    claude_model: str | None = None
    claude_fallback_model: str = "sonnet"
    claude_seconds: float = Field(3600, gt=0, le=_MAX_SECONDS)
    test_seconds: float = Field(600, gt=0, le=_MAX_SECONDS)
    sandbox_memory_mb: int = Field(8192, ge=1, le=_MAX_COUNT)
    sandbox_processes: int = Field(1024, ge=4, le=_MAX_COUNT)
    sandbox_disk_mb: int = Field(10_240, ge=1, le=_MAX_COUNT)
    max_goals: int = Field(2, ge=1, le=_MAX_COUNT)

    concurrency: int = Field(16, ge=1, le=256)
    call_seconds: float = Field(180, gt=0, le=_MAX_SECONDS)
    max_tokens: int = Field(4096, ge=16, le=_MAX_COUNT)
    max_attempts: int = Field(5, ge=1, le=_MAX_COUNT)
    retry_seconds: float = Field(1, ge=0, le=_MAX_SECONDS)

    lease_seconds: float = Field(30, ge=1, le=_MAX_LEASE_SECONDS)
    start_seconds: float = Field(120, ge=1, le=_MAX_SECONDS)
    max_crashes: int = Field(3, ge=1, le=_MAX_COUNT)
    session_wait_hours: float = Field(8, gt=0, le=24 * _MAX_DAYS)
    weekly_wait_days: float = Field(9, gt=0, le=_MAX_DAYS)
    log_days: float = Field(30, ge=0, le=_MAX_DAYS)
    log_mb: float = Field(1024, ge=0, le=_MAX_COUNT)
    backups_kept: int = Field(7, ge=1, le=_MAX_COUNT)
    run_days: float | None = Field(None, ge=0, le=_MAX_DAYS)
    webhook_url: SecretStr | None = None
    webhook_format: Literal["json", "feishu", "dingtalk", "wecom", "ntfy"] | None = None
    webhook_secret: SecretStr | None = None
    console_token: SecretStr | None = None

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("extra_body")
    @classmethod
    def _plain_json(cls, body: dict[str, Any]) -> dict[str, Any]:
        try:
            json.dumps(body, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, TypeError):
            raise ValueError("it holds what JSON cannot, such as inf, nan or a date") from None
        return body

    @field_validator("recorder_folders", mode="before")
    @classmethod
    def _separated_like_path(cls, folders: Any) -> Any:
        return (
            list(filter(None, folders.split(os.pathsep))) if isinstance(folders, str) else folders
        )

    @field_validator(*_NOT_FOR_A_CANDIDATE, mode="before")
    @classmethod
    def _dropped_for_a_candidate(cls, value: Any, info: ValidationInfo) -> Any:
        return None if info.data.get("candidate") else value

    @field_validator("openai_api_key", "whisper_key", "console_token", "webhook_secret")
    @classmethod
    def _fits_in_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("it holds characters that no key has; copy it again")
        return SecretStr(text) if text else None

    @field_validator("console_token")
    @classmethod
    def _hard_to_guess(cls, token: SecretStr | None) -> SecretStr | None:
        if token is not None and len(token) < _SHORTEST_TOKEN:
            raise ValueError(f"it must have at least {_SHORTEST_TOKEN} characters")
        return token

    @field_validator("openai_base_url", "webhook_url", "whisper_url", "bilibili_url")
    @classmethod
    def _http(cls, url: str | SecretStr | None) -> str | SecretStr | None:
        if url is not None:
            parts = urlsplit(url.get_secret_value() if isinstance(url, SecretStr) else url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("it must start with http:// or https:// and name a host")
        return url

    @field_validator("broker_url")
    @classmethod
    def _redis(cls, url: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if url is None:
            return None
        if not _REDIS_URL.fullmatch(url.get_secret_value()):
            raise ValueError("it must look like redis://:password@host:6379/0")
        if not info.data.get("database_url"):
            raise ValueError("workers share PostgreSQL, so it needs BACKLINE_DATABASE_URL too")
        return url

    @property
    def library_folder(self) -> Path:
        return resolve_path(self.start_folder, self.library or self.home / "library")

    @property
    def has_provider(self) -> bool:
        return bool(self.openai_api_key or self.openai_base_url)


def load_settings(changes: Mapping[str, Any] | None = None) -> Settings:
    """Read the settings, or say which one is wrong. Values never appear: they may be secret.

    With `changes`, return what the settings would be after `save_settings`. Under `backline up`,
    an edit of the file is also checked as the pipelines would. Without `changes`, a wrong one then
    gives the last good settings.
    """
    path = _settings_file()
    if not (copy := _last_good_copy(path)):
        return _load(path, _read_file(path) | dict(changes or {}))
    good = _read_file(copy)
    try:
        table = _read_file(path) | dict(changes or {})
        settings = _load(path, table)
        if table != good:
            _check_edit(_load(path, good), settings)
    except Refused:
        if changes is not None:
            raise
        return _load(path, good)
    return settings


def _last_good_copy(path: Path) -> Path | None:
    """Return the copy of this file, if this process belongs to an `up` that is still running."""
    copy = path.absolute().with_name(LAST_GOOD_FILE)
    return copy if os.environ.get(LAST_GOOD_VARIABLE) == str(copy) and copy.exists() else None


def _check_edit(old: Settings, new: Settings) -> None:
    """Refuse what the edit made wrong. The old settings cannot help with a fault in both."""
    for field in _FIXED_WHILE_UP:
        if getattr(old, field) != getattr(new, field):
            raise Refused(
                f"The setting {field} has changed, and is read only when `backline up` starts. "
                "If you meant it, restart `up`."
            )
    mistakes_in = import_module(_REGISTRY_MODULE).mistakes_in
    if found := mistakes_in(new):
        shared = mistakes_in(old)
        if added := [mistake for mistake in found if mistake not in shared]:
            raise Refused(added[0])


def _load(path: Path, table: Mapping[str, Any]) -> Settings:
    from_file: dict[str, Any] = {**table, "home": path.parent}
    from_file = {name: value for name, value in from_file.items() if value is not None}
    try:
        return Settings(**from_file)
    except SettingsError as error:
        field = str(error).split('"')[1]
        raise Refused(f"The setting {_variable(field)} must be a JSON object.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        field = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise Refused(f"{path} has an unknown setting, {field!r}.") from None
        cause = problem["msg"].removeprefix("Value error, ")
        raise Refused(f"The setting {_variable(field)} is wrong: {cause}.") from None


def save_settings(changes: Mapping[str, Any]) -> None:
    """Change these settings in `backline.toml`, and keep all else. None removes a setting."""
    import tomlkit
    from filelock import FileLock

    path = _settings_file().resolve()
    with FileLock(path.with_name(f".{path.name}.lock")):
        document = tomlkit.parse(from_unicode(path.read_bytes()) if path.exists() else "")
        spellings = {_field(name): name for name in document}
        for field, value in changes.items():
            if value is None:
                document.pop(spellings.get(field, field), None)
            else:
                document[spellings.get(field, field)] = value
        write_or_explain(path, tomlkit.dumps(document).encode(), private=True)


def set_by_environment() -> dict[str, str]:
    """Return the variable of each setting that the environment gives, overriding the file."""
    given = {name.upper() for name, value in os.environ.items() if value}
    return {name: _variable(name) for name in Settings.model_fields if _variable(name) in given}


def home_path() -> Path:
    """Return the home's folder, which is known even when the settings are wrong."""
    usual = platformdirs.user_data_dir("backline", appauthor=False)
    return Path(os.environ.get("BACKLINE_HOME") or usual).expanduser()


def _settings_file() -> Path:
    return home_path() / SETTINGS_FILE


def _read_file(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(from_unicode(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise Refused(f"{path} cannot be read as UTF-8 TOML: {error}") from None
    return {_field(name): value for name, value in table.items()}


def _field(name: str) -> str:
    return name.lower().removeprefix("backline_")


def _variable(field: str) -> str:
    return field.upper() if field.startswith("openai_") else f"BACKLINE_{field.upper()}"
