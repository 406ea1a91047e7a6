"""The clip_subtitles sensor: a stream's subtitles follow the analyses of its songs."""

import dagster as dg

from resources.home import Home
from sensors.song_links import wake_streams
from sensors.ticks import every_tick


@every_tick("clip_subtitles")
def clip_subtitles(_context: dg.SensorEvaluationContext, home: Home) -> dg.SensorResult:
    """Makes a stream due when its songs are analysed, or a line of one is corrected."""
    woken = ", ".join(item.id for item in wake_streams(home))
    return dg.SensorResult(skip_reason=f"Due now: {woken}." if woken else "No song has changed.")
