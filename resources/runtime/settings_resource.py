"""The base of the Dagster resources whose fields are settings."""

from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Self, get_args

import dagster as dg
from dagster._config.pythonic_config.conversion_utils import _curry_config_schema
from pydantic import TypeAdapter, ValidationError

from resources.errors import Refused
from resources.settings import Settings, load_settings


class SettingsResource(dg.ConfigurableResource[Any]):
    """Each field replaces the setting of its name, for the runs that use the resource.

    No secret is a field, nor any address that one is sent to, since anyone who can launch a run
    can set a field, and the run keeps its config.
    """

    @property
    def _config_schema(self) -> Any:
        """Use plain types. Dagster's own take `{env: NAME}`, and would show that secret."""
        fields = {
            name: dg.Field(dg.Noneable(get_args(info.annotation)[0]), description=info.description)
            for name, info in type(self).model_fields.items()
        }
        return _curry_config_schema(dg.Field(fields), self._resolved_config_dict)

    @classmethod
    def as_set(cls) -> Self:
        """Return the resource with the values of the settings, so that Dagster shows them."""
        return cls(**{k: v for k, v in _settings_at_start().items() if k in cls.model_fields})

    def apply(self, settings: Settings) -> Settings:
        """Return the settings with the fields that differ from `as_set`.

        The others stay with the settings, which may have been edited since the code was loaded.
        """
        shown, fields = _settings_at_start(), type(self).model_fields
        given = {name: getattr(self, name) for name in fields}
        changed = {k: v for k, v in given.items() if v is not None and v != shown.get(k)}
        for name, value in changed.items():
            info: Any = Settings.model_fields[name]
            try:
                TypeAdapter(Annotated[info.annotation, info]).validate_python(value)
            except ValidationError as error:
                raise dg.Failure(f"{name}: {error.errors()[0]['msg']}.") from None
        return settings.model_copy(update=changed) if changed else settings


@cache
def _settings_at_start() -> dict[str, Any]:
    with suppress(Refused):  # The definitions must load. A run then says which setting is wrong.
        return dict(load_settings())
    return {}
