"""A streamer's profile: the options of `backline stream` that their new recordings get."""

from pathlib import Path

from pipelines.stream_clips.recorders import Origin
from pipelines.stream_clips.request import HoldPolicy, StreamRequest
from resources.errors import Refused, blaming_setting
from resources.settings import Settings

# Every other option of a request can be set in a profile.
_OF_ONE_RECORDING = {"path", "join", "dry_run", "until", "full_video", "streamer"}


def find_profile(settings: Settings, origin: Origin, path: Path) -> str | None:
    """Return the profile that is named after the streamer, the room or the file's folder."""
    names = {name.strip().casefold(): name for name in settings.streamers}
    keys = (origin.streamer, origin.room, None if origin.streamer else path.parent.name)
    return next(filter(None, (names.get(key.strip().casefold()) for key in keys if key)), None)


def with_profiles_hold(
    request: StreamRequest, settings: Settings, name: str, stored: HoldPolicy
) -> StreamRequest:
    """Return a request for a known recording with the profile's hold, if that holds more."""
    hold = with_profile(request, settings, name).hold
    is_stricter = hold in ("doubtful", "always") and stored != "always"
    return request.model_copy(update={"hold": hold}) if is_stricter else request


def read_profile(settings: Settings, name: str, path: tuple[Path, ...]) -> StreamRequest:
    """Return the profile as a request for the recording at `path`, or raise `SetupError`."""
    table = settings.streamers[name]
    with blaming_setting(f'[streamers."{name}"]'):
        known = StreamRequest.model_fields.keys() - _OF_ONE_RECORDING
        if unknown := table.keys() - known:
            raise Refused(f"{min(unknown)} is not one of {', '.join(sorted(known))}.")
        return StreamRequest.parse({**table, "path": path}, settings.start_folder)


def with_profile(request: StreamRequest, settings: Settings, name: str) -> StreamRequest:
    """Return the request with the profile's value for each option that it leaves unset."""
    table, profile = settings.streamers[name], read_profile(settings, name, request.path)
    if profile.songbook and not request.songbook:
        from pipelines.stream_clips.naming.songbook import check_songbook

        with blaming_setting(f'[streamers."{name}"]'):
            check_songbook(profile.songbook)
    asked = request.model_dump(exclude_defaults=True)
    taken = {option: getattr(profile, option) for option in table.keys() - asked.keys()}
    hold = request.asked_hold or profile.asked_hold
    if not hold and "bilibili" in profile.publish and not settings.review_songs:
        hold = "doubtful"
    taken |= {"burn": False} if request.no_burn else {}
    return request.model_copy(update={**taken, "hold": hold, "review": False})
