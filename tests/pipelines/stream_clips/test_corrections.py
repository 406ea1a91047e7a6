"""What a person drops or names in one stream holds for the streamer's later ones."""

from itertools import count
from pathlib import Path

import numpy as np
import pytest

from pipelines.stream_clips import lifecycle
from pipelines.stream_clips.corrections import Corrections, Heard, remember
from pipelines.stream_clips.recorders import Origin
from pipelines.stream_clips.records import Stream, StreamSpec
from pipelines.stream_clips.songs import StreamSong, as_given
from resources.media.pcm import RATE, wav
from resources.progress import ignore_progress
from resources.speech.cues import SpeechCue
from tests.pipelines.stream_clips.sounds import decoded, mixed, recording
from tests.pipelines.stream_clips.stream_json import recut

SONG, OTHER_SONG = "song/monkey_shines.mp3", "song/mr_fancy_pants.mp3"
HIGHER_AND_FASTER = "aresample=16000,asetrate=16950,aecho=0.8:0.7:70:0.4"
FERRY = (
    "the ferry leaves at half past nine and nobody is waving",
    "I kept your coat, I kept the dog, I spent what we were saving",
    "the gulls know every word by now, they shout it from the railing",
)
MISHEARD = tuple(line.replace("ferry", "fairy").replace("coat", "code") for line in FERRY)
ORCHARD = (
    "apples drop on Sunday mornings in my uncle's orchard",
    "wasps are drunk by ten o'clock and ladders lie forgotten",
    "bring a basket, bring your sister, summer's nearly over",
)


@pytest.fixture
def broadcast(home, tmp_path):
    """Store a stream that is all one piece of music. Return what it is taken for, and an editor."""
    numbers = count(1)

    def add(samples, lines=(), **origin):
        stream_id, audio = f"stream-{next(numbers)}", recording(tmp_path, samples)
        spec = StreamSpec(sources=(), origin=Origin(**origin or {"room": "1"}), library=tmp_path)
        cues = [SpeechCue(start_ms=1000, end_ms=2000, text=line) for line in lines]
        heard = Heard.at(
            StreamSong(start_ms=0, end_ms=audio.duration_ms, confidence=1), audio, cues
        )
        with home.store.write() as tx:
            lifecycle.create(tx, stream_id, title="", request=spec)
            corrections = Corrections.before(tx, Stream.load(tx, stream_id))
            found = corrections.apply(heard, audio, ignore_progress)
            songs = [found] if isinstance(found, StreamSong) else []
            remember(tx, stream_id, [Heard(found, heard.music, lines)])
            lifecycle.save(tx, stream_id, songs=songs)

        def edit(*titles):
            given = [as_given(0, audio.duration_ms, title, None, songs) for title in titles]
            with home.store.write() as tx:
                lifecycle.save(tx, stream_id, songs=given)

        return found, edit

    return add


def is_song(found):
    return isinstance(found[0], StreamSong)


def test_dropped_music_is_left_out_for_that_streamer_until_it_is_put_back(broadcast):
    record = decoded(SONG)
    _, edit_first = broadcast(record, room="1", streamer="Miku")
    assert is_song(broadcast(record))
    edit_first()

    later_and_quieter = record[3 * RATE + 1111 :] // 3
    assert is_song(broadcast(later_and_quieter, room="2", streamer="Miku"))
    assert is_song(broadcast(later_and_quieter, streamer="Rin"))
    assert is_song(broadcast(decoded(OTHER_SONG)))
    assert not is_song(broadcast(later_and_quieter, streamer="Miku"))
    left_out, edit = broadcast(later_and_quieter)
    assert left_out.reason == "dropped_before"

    edit(None)
    assert is_song(broadcast(record))


def test_a_dropped_performance_does_not_drop_the_next_one_to_the_same_backing(broadcast):
    backing = decoded("instrumental/vibe_ace.ogg", 33)
    voice = decoded("acappella/vocadito_1.flac").astype(float)
    voice *= backing.std() / voice.std() / 2
    broadcast(mixed(backing, voice))[1]()
    assert not is_song(broadcast(mixed(backing, voice)))
    assert is_song(broadcast(mixed(backing, np.roll(voice, RATE // 3))))


def test_a_song_with_a_little_dropped_music_in_it_is_kept_with_a_doubt(broadcast):
    broadcast(decoded(SONG, 30))[1]()
    song, _ = broadcast(np.concatenate([decoded(OTHER_SONG, 50), decoded(SONG, 30)]))
    [doubt] = song.doubts
    assert (doubt.code, doubt.at_ms) == ("dropped_before", pytest.approx(50_000, abs=500))


def test_a_name_needs_the_same_harmony_and_no_other_words(broadcast):
    broadcast(decoded(SONG), FERRY)[1]("The Ferry")
    again = decoded(SONG, effect=HIGHER_AND_FASTER)

    song, _ = broadcast(again, MISHEARD)

    assert (song.title, song.named_by, song.named_in) == ("The Ferry", "person", "stream-1")
    assert broadcast(again)[0].title == "The Ferry"
    assert broadcast(again, ORCHARD)[0].title is None
    assert broadcast(decoded(OTHER_SONG, 50), FERRY)[0].title is None
    assert broadcast(decoded(OTHER_SONG, 50))[0].title is None
    assert broadcast(again, MISHEARD, room="2")[0].title is None


def test_the_latest_correction_of_a_name_holds(broadcast):
    broadcast(decoded(SONG), FERRY)[1]("The Fairy")
    broadcast(decoded(SONG), FERRY)[1]("The Ferry")
    song, edit = broadcast(decoded(SONG), FERRY)
    assert song.title == "The Ferry"
    edit(None)
    assert broadcast(decoded(SONG), FERRY)[0].title is None


@pytest.mark.usefixtures("whisper")
def test_a_corrected_songs_txt_corrects_the_next_stream(backline, tmp_path):
    def stream(day, effect):
        talk = decoded("speech/libri_198-209-0000.ogg")
        pieces = [decoded(OTHER_SONG, 50 + day), talk, decoded(SONG, effect=effect), talk]
        path = tmp_path / f"录制-123-2026120{day}-210000-001-歌回.wav"
        path.write_bytes(wav(np.concatenate(pieces).tobytes(), RATE))
        return backline.json("stream", path, "--until", "song_detect").item

    first = stream(1, "anull")
    record, song = first["songs"]
    assert "recording_edge" in record["doubts"]
    text = Path(first["files"]["songs_txt"]).read_text()
    assert "#   Check: 0:00:00  It opens or closes the recording" in text
    recut(backline, first, f"{song['start_ms'] // 1000}s - {song['end_ms'] // 1000}s Monkey Shines")

    second = stream(2, HIGHER_AND_FASTER)

    assert [(s["title"], s["named_in"]) for s in second["songs"]] == [
        ("Monkey Shines", first["id"])
    ]
    assert [music["reason"] for music in second["left_out"]] == ["dropped_before"]
    text = Path(second["files"]["songs_txt"]).read_text()
    put_back = recut(backline, second, text.replace("# 0:00:00 -", "0:00:00 -")).item
    assert (len(put_back["songs"]), put_back["left_out"]) == (2, [])
