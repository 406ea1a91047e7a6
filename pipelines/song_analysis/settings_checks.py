"""The checks of the settings that a song would otherwise make only when it needs them."""

from collections.abc import Callable, Iterator
from functools import partial

from resources.languages import default_target
from resources.llm.providers import choose_model
from resources.settings import Settings


def checks(settings: Settings) -> Iterator[Callable[[], object]]:
    yield partial(choose_model, settings, None)
    if settings.to:
        yield partial(default_target, settings.to)
    # With workers, the model's folder may be on their machines alone.
    if "align_model" in settings.model_fields_set and not settings.broker_url:
        yield partial(_check_align_model, settings)


def _check_align_model(settings: Settings) -> None:
    from resources.speech.sources import source_of  # It loads numpy.

    source_of(settings.align_model, settings.start_folder, "BACKLINE_ALIGN_MODEL")
