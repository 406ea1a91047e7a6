"""The clip_subtitles sensor: a stream's subtitles follow the analyses of its songs."""

from datetime import timedelta

import dagster as dg

from resources import clock
from resources.home import Home
from resources.runtime.instance import Reminder
from sensors.song_links import wake_streams
from sensors.ticks import every_tick

_HOUR = timedelta(hours=1)


@every_tick("clip_subtitles")
def clip_subtitles(context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
    """Makes a stream due when its songs are analysed, or a line of one is corrected."""
    everything = Reminder(context.instance, "backline/subtitled", _HOUR)
    since = None if everything.is_due() else clock.now() - 2 * _HOUR
    woken = ", ".join(item.id for item in wake_streams(home, since=since))
    if since is None:
        everything.done()
    return dg.SensorResult(skip_reason=f"Due now: {woken}." if woken else "No song has changed.")
