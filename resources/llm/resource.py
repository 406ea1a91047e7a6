"""The model as a Dagster resource."""

from typing import TYPE_CHECKING

from pydantic import Field

from resources.llm.providers import client_for
from resources.runtime.settings_resource import SettingsResource
from resources.settings import Settings

if TYPE_CHECKING:
    from resources.llm.client import ModelClient


class ModelResource(SettingsResource):
    """An OpenAI-compatible endpoint. Its address and key come from the settings alone."""

    model: str | None = Field(None, description="The model of new items. BACKLINE_MODEL.")
    fallback_model: str | None = Field(
        None, description="The model for when the first is overloaded. BACKLINE_FALLBACK_MODEL."
    )
    concurrency: int | None = Field(None, description="Calls at once. BACKLINE_CONCURRENCY.")
    call_seconds: float | None = Field(None, description="A call's limit. BACKLINE_CALL_SECONDS.")

    def client(self, settings: Settings, model: str) -> "ModelClient":
        return client_for(self.apply(settings), model)
