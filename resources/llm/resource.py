"""The model as a Dagster resource."""

from typing import TYPE_CHECKING, Any

import dagster as dg

from resources.llm.providers import client_for
from resources.settings import Settings

if TYPE_CHECKING:
    from resources.llm.client import ModelClient


class ModelResource(dg.ConfigurableResource[Any]):
    """An OpenAI-compatible endpoint. Its address and key come from the settings alone."""

    def client(self, settings: Settings, model: str) -> "ModelClient":
        return client_for(settings, model)
