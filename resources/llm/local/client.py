"""The client of a local model."""

from collections.abc import Callable

from resources.llm.client import Endpoint, ModelClient
from resources.llm.dialect import Dialect
from resources.llm.local.sharing import server_for
from resources.llm.messages import Call, Reply
from resources.settings import Settings

# A CPU can need minutes to read a song before it writes the first word.
CALL_SECONDS = 900.0


class LocalClient(ModelClient):
    """A client that starts its server on the first call, so unused models are never loaded."""

    def __init__(self, model: str, settings: Settings) -> None:
        self._model = model
        self._server = server_for(model)
        # The server has one slot. A second call would use up its deadline in the queue.
        overrides: dict[str, float] = {"concurrency": 1}
        if "call_seconds" not in settings.model_fields_set:
            overrides["call_seconds"] = CALL_SECONDS
        endpoint = Endpoint("http://127.0.0.1", self._server.key, Dialect(bounded=True))
        super().__init__(endpoint, settings.model_copy(update=overrides))
        self.account = "local"

    def send(self, call: Call, stopping: Callable[[], bool]) -> Reply:
        self._openai.base_url = self._server.url(stopping)
        call.model = self._model  # The fallback model is a provider's, and is not served here.
        return super().send(call, stopping)
