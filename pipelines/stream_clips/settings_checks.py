"""The checks of the settings that a stream would otherwise make only when it needs them.

Each imports what it uses, so that a home without streams loads none of it.
"""

from collections.abc import Callable, Iterator
from functools import partial

from pipelines.stream_clips.profiles import read_profile
from resources.errors import Refused, blaming_setting
from resources.languages import language_name
from resources.llm.providers import choose_model
from resources.settings import Settings
from resources.system.files import resolve_path

# The one language whose code in Whisper is not the standard's.
_JAVANESE = "jw"


def checks(settings: Settings) -> Iterator[Callable[[], object]]:
    for name in settings.streamers:
        yield partial(_check_profile, settings, name)
    for field, check in (
        ("bilibili", _check_posting),
        ("bilibili_cookies", _check_login),
        ("songbook", _check_songbook),
        ("whisper_model", _check_whisper_model),
        ("whisper_language", _check_whisper_language),
    ):
        if field in settings.model_fields_set and getattr(settings, field):
            yield partial(check, settings)


def _check_profile(settings: Settings, name: str) -> None:
    profile = read_profile(settings, name, (settings.home,))
    with blaming_setting(f'[streamers."{name}"]'):
        if profile.model:
            choose_model(settings, profile.model)
        if profile.songbook:
            from pipelines.stream_clips.naming.songbook import check_songbook

            check_songbook(profile.songbook)


def _check_posting(settings: Settings) -> None:
    from resources.publishers.bilibili.metadata import options_for, wrong_setting

    options_for(settings.bilibili)
    for table in (settings.bilibili, *settings.bilibili.get("streamers", {}).values()):
        if (cover := table.get("cover")) and not resolve_path(
            settings.start_folder, cover
        ).is_file():
            raise wrong_setting("cover", f"{cover} is not a file")


def _check_login(settings: Settings) -> None:
    from resources.publishers.bilibili.api import read_cookies

    read_cookies(settings)


def _check_songbook(settings: Settings) -> None:
    from pipelines.stream_clips.naming.songbook import check_songbook

    assert settings.songbook
    with blaming_setting("BACKLINE_SONGBOOK"):
        check_songbook(resolve_path(settings.start_folder, settings.songbook).absolute())


def _check_whisper_model(settings: Settings) -> None:
    from resources.speech.sources import source_of

    # An endpoint has its own names, and a worker may have a folder that this machine lacks.
    if not (settings.whisper_url or settings.broker_url):
        source_of(settings.whisper_model, settings.start_folder)


def _check_whisper_language(settings: Settings) -> None:
    from resources.speech import whisper_code

    code = whisper_code(settings.whisper_language or "")
    if code != _JAVANESE and language_name(code) == code:
        raise Refused(f"BACKLINE_WHISPER_LANGUAGE: {code!r} is not a language's code, such as zh.")
