"""The checks of the settings that a task would otherwise make only when it is submitted."""

from collections.abc import Callable, Iterator
from functools import partial

from pipelines.agent_org.commands import role_models_of
from resources.claude_code.process import require_claude
from resources.llm.providers import choose_model
from resources.settings import Settings


def checks(settings: Settings) -> Iterator[Callable[[], object]]:
    if settings.agent == "claude":
        yield partial(require_claude, settings)
    else:
        for model in role_models_of(settings).values():
            yield partial(choose_model, settings, model)
