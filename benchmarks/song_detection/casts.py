"""Who is heard in each part of the benchmark. The weights were fitted on none of them."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.song_detection.sources import SHARED, unpacked

AUDIO = SHARED / "data/audio"


@dataclass(frozen=True)
class Cast:
    """A name is a file in the shared test data, or `package:file` in a Debian package.

    `package` holds more background music. Each song is sung `rounds` times.
    """

    song: tuple[str, ...]
    speech: tuple[str, ...]
    instrumental: tuple[str, ...]
    package: str
    rounds: int = 2

    def files(self, kind: str, cache: Path) -> list[Path]:
        return [file for name in getattr(self, kind) for file in _named(name, kind, cache)]


def _named(name: str, kind: str, cache: Path) -> list[Path]:
    package, _, stem = name.rpartition(":")
    found = unpacked(package, f"**/{stem}.*", cache) if package else AUDIO.glob(f"{kind}/{stem}.*")
    return [file for file in found if file.suffix in {".flac", ".mp3", ".ogg", ".wav"}]


CASTS = {
    "tuning": Cast(
        song=("de_bonne_humeur", "seculaire", "te_amo"),
        speech=("meeting_trn03", "meeting_trn05", "meeting_trn06", "libri_198*", "aishell_zh"),
        instrumental=("vibe_ace", "sweet_waltz", "cant_stop_it_backing"),
        package="drascula-music",
    ),
    "held-out": Cast(
        song=(
            "furry_old_lobster",
            "heaven_cant_wait",
            "monkey_shines",
            "mr_fancy_pants",
            "not_about_you",
        ),
        speech=("meeting_dev00", "meeting_trn09", "meeting_tst00", "libri_3436*", "ljspeech"),
        instrumental=("hungarian_dance", "ragtime"),
        package="singularity-music",
    ),
    "orchestral": Cast(
        song=(),
        speech=("meeting_dev00", "meeting_trn09", "meeting_tst00", "libri_3436*", "ljspeech"),
        instrumental=(),
        package="wesnoth-1.16-music",
    ),
    # Model-labelled: a track is a song if Whisper transcribes verses from it.
    "blind": Cast(
        song=(
            "marsshooter-data:01_-_Ezer_Ev",
            "marsshooter-data:02_orphanage",
            "marsshooter-data:03_fear",
            "marsshooter-data:06_-_Elveszett_Lelkek",
            "marsshooter-data:06_starfall",
            "marsshooter-data:07_-_Vermocsar",
            "marsshooter-data:08_second_birth",
            "performous:default/menu",
        ),
        speech=(
            "codec2-examples:all",
            "codec2-examples:speech_orig_16k",
            "codec2-examples:ve9qrp",
            "codec2-examples:vk5qi",
            "pocketsphinx-testdata:librivox/*-0870",
        ),
        instrumental=("csmash-demosong:danslatristesse2-48", "zaz-data:mus[13]"),
        package="warmux-data",
        rounds=1,
    ),
}


@dataclass(frozen=True, kw_only=True)
class HardCast(Cast):
    """A cast with Japanese phrases. They make its talk, and a song with and without `backing`."""

    japanese: slice
    backing: str

    def backing_file(self, cache: Path) -> Path:
        return _named(self.backing, "instrumental", cache)[0]


# The two share no song, artist or instrumental, and no speaker but the Japanese one.
HARD_CASTS = {
    "tuning": HardCast(
        song=(
            *CASTS["tuning"].song,
            *("fantasma", "lets_go_fishin", "on_the_run", "heaven_cant_wait"),
            "performous:default/menu",
        ),
        speech=CASTS["tuning"].speech,
        instrumental=CASTS["tuning"].instrumental,
        package="drascula-music",
        japanese=slice(10),
        backing="drascula-music:track5",
    ),
    "held-out": HardCast(
        song=(
            *("furry_old_lobster", "monkey_shines", "mr_fancy_pants", "not_about_you"),
            *CASTS["blind"].song[:3],
        ),
        speech=CASTS["held-out"].speech,
        instrumental=(*CASTS["held-out"].instrumental, "drascula-music:track7"),
        package="drascula-music",
        japanese=slice(10, None),
        backing="drascula-music:track9",
    ),
}
