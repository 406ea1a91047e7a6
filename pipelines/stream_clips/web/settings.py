"""The page that keeps the Bilibili login, and the settings for posting and transcribing."""

from collections.abc import Mapping
from typing import Any

import pydantic
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from pipelines.core import commands
from pipelines.core.kind import RetryRequest, Source
from pipelines.core.request import OptionalInputPath, field
from pipelines.core.request import Request as FormRequest
from pipelines.core.web.pages import Form, action, home_of, item_of, notify, render
from resources.errors import Refused, WorkError
from resources.progress import ignore_progress
from resources.settings import Settings, load_settings, save_settings, set_by_environment
from resources.translation import N_, _

PATH = "/stream-settings"


def _option(label: str, hint: str = "", default: Any = None, **hints: Any) -> Any:
    return field(hint, default, label=label, **hints)


class PostingForm(FormRequest):
    """The `[bilibili]` settings that most people change. `BilibiliOptions` checks them."""

    private: bool = _option(
        N_("Only I can see the videos"), N_("Good for a first try."), False, common=True
    )
    per_song: bool = _option(N_("One video for each song"), default=False, common=True)
    parts: bool = _option(N_("One video, with a part for each song"), default=False, common=True)
    title: str | None = _option(
        N_("Video title"),
        N_(
            "{streamer}, {date}, {title} and {count} are filled in. "
            "With one video for each song, it needs {song}."
        ),
        placeholder="【歌切】{streamer} {date} {title}",
        common=True,
    )
    description: str | None = _option(
        N_("Description"), N_("{songs} is the list of songs."), multiline=True, common=True
    )
    tags: str | None = _option(N_("Tags"), N_("Up to ten, with commas between."), common=True)
    source: str | None = _option(
        N_("Source of a repost"),
        N_("Left empty, the video is declared to be your own work."),
        common=True,
    )
    collection_b: str | None = _option(
        N_("Collection for the songs"), N_("Its title or id. Create it on Bilibili first.")
    )
    collection_a: str | None = _option(
        N_("Collection for full streams"), N_("Its title or id. Create it on Bilibili first.")
    )
    category: int | None = _option(N_("Category number"), placeholder="31")
    human_type2: int | None = _option(N_("Category number in Bilibili's newer list"))
    cover: OptionalInputPath = _option(N_("Cover"), N_("A JPEG. By default, a frame of the video."))
    publish_after_hours: float | None = _option(
        N_("Hours until the video opens"), N_("Over 4, and up to 360. By default, at once.")
    )


class SpeechForm(FormRequest):
    whisper_model: str | None = _option(
        N_("Whisper model"),
        N_("A name on Hugging Face, or a folder. A larger one hears better, and is slower."),
        placeholder="openai/whisper-tiny",
    )
    whisper_language: str | None = _option(
        N_("Language spoken in the stream"), N_("Such as zh or ja. By default it is detected.")
    )
    whisper_url: str | None = _option(
        N_("Address of a transcription service"), N_("Left empty, this computer transcribes.")
    )


def show(request: Request) -> Response:
    settings = home_of(request).settings
    return render(
        request,
        "stream_settings.html",
        is_logged_in=has_login(settings),
        posting_form=PostingForm,
        posting=_shown(settings.bilibili),
        speech_form=SpeechForm,
        speech=settings.model_dump(include=set(SpeechForm.model_fields), exclude_defaults=True),
    )


def has_login(settings: Settings) -> bool:
    """Whether cookies are set that can be read. The site may still refuse them."""
    from resources.publishers.bilibili.api import read_cookies

    try:
        return bool(read_cookies(settings))
    except WorkError:
        return False


def log_in(request: Request, form: Form) -> str:
    """Keep the pasted cookies if Bilibili accepts them. Only those of the login are stored."""
    from resources.publishers.bilibili.api import Api, Connection, parse_cookies

    values = (f"{name}={value}" for name in ("SESSDATA", "bili_jct") if (value := form.text(name)))
    try:
        cookies = parse_cookies(form.text("cookies") or "; ".join(values), "The text")
    except WorkError:
        raise Refused(_("Not saved. Both SESSDATA and bili_jct are needed.")) from None
    try:
        with Connection(ignore_progress) as connection:
            account = Api(connection, cookies, home_of(request).settings.bilibili_url).account()
    except WorkError as error:
        if error.reason == "cookies_expired":
            problem = _("Not saved. Bilibili does not accept these values. Copy them again.")
        else:
            problem = _("Not saved, since Bilibili could not be asked. {error}", error=error)
        raise Refused(problem) from None
    _save({"bilibili_cookies": "; ".join(f"{name}={value}" for name, value in cookies.items())})
    notify(request, _("You are logged in to Bilibili, as UID {account}.", account=account))
    return PATH


def log_in_and_continue(request: Request, form: Form) -> str:
    item = item_of(request, "stream")
    log_in(request, form)
    commands.retry(home_of(request), item, RetryRequest(Source.RESUBMISSION))
    return f"/items/{item.id}"


def log_out(request: Request, _form: Form) -> str:
    _save({"bilibili_cookies": None})
    notify(request, _("The login is removed from this computer."))
    return PATH


def set_posting(request: Request, form: Form) -> str:
    """Change the fields that differ. Streamers' own tables and other settings stay."""
    from resources.publishers.bilibili.metadata import BilibiliOptions

    # From the file itself: the last good settings would overwrite an edit that has a typo.
    stored, given = load_settings({}).bilibili, form.parse(PostingForm)
    shown = _shown(stored)
    changed = {
        name: value
        for name, value in given.model_dump(mode="json").items()
        if str(value or "") != str(shown.get(name) or "")
    }
    kept = {name: value for name, value in stored.items() if name not in changed}
    table = kept | {name: value for name, value in changed.items() if value}
    if "source" in changed:
        table["original"] = not given.source
    try:
        BilibiliOptions.model_validate({name: table[name] for name in table.keys() - {"streamers"}})
    except pydantic.ValidationError as error:
        raise Refused(_("Not saved. {error}", error=_problem(error))) from None
    _save({"bilibili": table or None})
    notify(request, _("Saved. It counts for every video that is not posted yet."))
    return PATH


def _problem(error: pydantic.ValidationError) -> str:
    first, labels = error.errors()[0], {each.name: each.label for each in PostingForm.inputs()}
    problem = first["msg"].removeprefix("Value error, ")
    if not first["loc"]:
        return problem
    name = str(first["loc"][0])
    return _("{field}: {problem}", field=_(labels.get(name, name)), problem=problem)


def _shown(table: Mapping[str, Any]) -> dict[str, Any]:
    tags = table.get("tags")
    return {**table, "tags": ", ".join(map(str, tags)) if isinstance(tags, list) else tags}


def set_speech(request: Request, form: Form) -> str:
    old, given = home_of(request).settings, form.parse(SpeechForm).model_dump()
    stored = old.model_dump(include=set(given), exclude_defaults=True)
    changes = {name: value for name, value in given.items() if value != stored.get(name)}
    # A key is sent only to the address that it was given for.
    if "whisper_url" in changes or form.text("whisper_key"):
        changes["whisper_key"] = form.text("whisper_key")
    _save(changes)
    notify(request, _("Saved. Retry a stream that has stopped, and it uses these settings."))
    return PATH


def _save(changes: Mapping[str, Any]) -> None:
    for name, variable in set_by_environment().items():
        if name in changes:
            problem = _("Set by {variable} in the environment, so it cannot be changed here.")
            raise Refused(problem.format(variable=variable))
    load_settings(changes)
    save_settings(changes)


ROUTES = [
    Route(PATH, show),
    action(f"{PATH}/login", log_in),
    action(f"{PATH}/logout", log_out),
    action(f"{PATH}/posting", set_posting),
    action(f"{PATH}/speech", set_speech),
    action("/items/{id}/login", log_in_and_continue),
]
