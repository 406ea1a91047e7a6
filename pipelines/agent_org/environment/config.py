"""A repository's `.backline.toml`, and the user's acceptance of the parts that need trust."""

import tomllib
from pathlib import Path
from typing import Self

import pydantic

from pipelines.agent_org.request import Included, Variables
from resources.digest import digest
from resources.errors import Refused
from resources.frozen import Frozen
from resources.git import Repository
from resources.home import Home
from resources.system.files import write_or_explain
from resources.text import from_unicode, printable

CONFIG_FILE = ".backline.toml"
_NEED_TRUST = {"setup", "include", "env"}


class RepositoryConfig(Frozen):
    model_config = pydantic.ConfigDict(extra="forbid")

    test: str | None = None
    setup: str | None = None
    lint: str | None = None
    include: Included = ()
    env: Variables = ()

    @classmethod
    def read(cls, repo: Repository, commit: str) -> Self:
        """Read the committed file. Without one, nothing is set."""
        try:
            text = from_unicode(repo.read(commit, CONFIG_FILE) or b"")
            return cls.model_validate(tomllib.loads(text))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            known = f"The keys are {', '.join(cls.model_fields)}"
            problem = known if first["type"] == "extra_forbidden" else first["msg"]
            raise Refused(printable(f"{CONFIG_FILE}: {first['loc'][0]}: {problem}.")) from None
        except (ValueError, RecursionError) as error:
            raise Refused(f"{CONFIG_FILE} is not valid TOML: {error}.") from None

    @property
    def needing_trust(self) -> str:
        """Show `setup`, `include` and `env`, which reach the network and the user's secrets."""
        values = self.model_dump(mode="json", include=_NEED_TRUST)
        return ", ".join(f"{name} = {value!r}" for name, value in values.items() if value)

    def is_trusted(self, home: Home, repo: Repository) -> bool:
        return not self.needing_trust or self._record(home, repo).exists()

    def trust(self, home: Home, repo: Repository) -> None:
        """Remember that the user accepts these very values for this repository."""
        if self.needing_trust:
            text = f"{repo.root}\n{self.needing_trust}\n"
            write_or_explain(self._record(home, repo), text.encode())

    def untrusted(self) -> Self:
        return type(self)(**self.model_dump(exclude=_NEED_TRUST))

    def _record(self, home: Home, repo: Repository) -> Path:
        return home.path / "trusted" / digest(str(repo.root), self.needing_trust, length=64)
