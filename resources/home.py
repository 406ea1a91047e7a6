"""The home: one folder with the database, the Dagster instance, results, logs and the inbox."""

import os
from dataclasses import dataclass
from pathlib import Path

from resources.errors import Refused
from resources.frozen import Frozen
from resources.settings import Settings, home_path, load_settings
from resources.store.database import Store, open_store
from resources.system.files import write_or_explain

DEVELOPMENT_HOME = ".dev_home"
_URLS_FILE = "urls.json"


class Urls(Frozen):
    """Where `up` serves its pages."""

    dagster: str = "http://127.0.0.1:3000"
    console: str = "http://127.0.0.1:3001"


@dataclass(frozen=True)
class Home:
    settings: Settings
    store: Store

    @property
    def path(self) -> Path:
        return self.settings.home

    @property
    def results(self) -> Path:
        return self.path / "results"

    @property
    def work(self) -> Path:
        """A folder for each item, with the files that it needs only while it is unfinished."""
        return self.path / "work"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def inbox(self) -> Path:
        return self.path / "inbox"

    @property
    def dagster(self) -> Path:
        return self.path / "dagster"

    def urls(self) -> Urls:
        """Return the addresses of the last `up`, or else the default ones."""
        try:
            return Urls.model_validate_json((self.dagster / _URLS_FILE).read_bytes())
        except (OSError, ValueError):
            return Urls()

    def save_urls(self, urls: Urls) -> None:
        self.dagster.mkdir(exist_ok=True)
        write_or_explain(self.dagster / _URLS_FILE, urls.model_dump_json().encode())

    def own_environment(self) -> dict[str, str]:
        """Return the environment for a Backline child process, including the secrets."""
        places = {"BACKLINE_HOME": str(self.path), "BACKLINE_START_FOLDER": str(Path.cwd())}
        return {**os.environ, **places}


def open_home() -> Home:
    """Open the home that the settings name, creating and migrating it when needed."""
    settings = load_settings()
    try:
        settings.home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refused(
            f"The home {settings.home} cannot be made: {error.strerror}. Set BACKLINE_HOME."
        ) from None
    url = settings.database_url.get_secret_value() if settings.database_url else None
    return Home(settings, open_store(settings.home, url))


def foreign_instance_message(instance_folder: str) -> str | None:
    """Say why the Dagster instance in this folder may not use the home, or None if it may.

    Another instance has neither the home's runs nor its run limits. It would take live runs for
    lost ones, and would spend and publish for whatever is queued.
    """
    home, folder = home_path().absolute(), Path(instance_folder).resolve()
    if folder == (home / "dagster").resolve():
        return None
    # `dagster dev` makes its temporary instance in the current folder.
    if home.name == DEVELOPMENT_HOME and folder.parent == home.resolve().parent:
        return None
    return (
        f"This Dagster instance does not belong to the home {home}, so it does nothing there. "
        "Use `backline up`. For a development home, unset DAGSTER_HOME and run "
        "`dagster dev -w workspace.yaml` in Backline's folder."
    )
