"""The Windows build under Wine, with GBK as its code page, and spaces and Chinese in each path."""

import html
import json
import re
import shutil
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path

import av
import httpx2
import psutil
import pytest

from resources.speech.models import folder_of
from resources.speech.sources import TINY
from tests.support.driver import EXAMPLES, eventually, lines_in, verses
from tests.support.fakes import whisper_server
from tests.support.fakes.model_server import translated
from tests.support.fakes.whisper_server import WhisperServer
from tests.support.recordings import make_recording, seen
from tests.support.shared_data import ROOT
from tests.support.wine import linux_path, running_wine, windows_path

pytestmark = pytest.mark.timeout(1200)
# A checkout for `run.cmd` that uv installs with no download.
SMALL_PROJECT = {
    "constraints.txt": "",
    "pyproject.toml": """
        build-system = {requires = ["uv_build"], build-backend = "uv_build"}
        tool.uv.build-backend.module-root = ""
        [project]
        name = "backline"
        version = "1"
        optional-dependencies.streams = []
        scripts.backline = "backline:main"
    """,
    "backline/__init__.py": "import sys\ndef main(): print(ascii(sys.argv[1:])); return 3",
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    with running_wine(tmp_path_factory.mktemp("wine")) as wine:
        yield wine


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "张三's 文件 [1]").mkdir()
    return folder


@pytest.fixture
def wine(prefix, folder, monkeypatch):
    monkeypatch.setenv("BACKLINE_HOME", windows_path(folder / "home"))
    monkeypatch.delenv("DAGSTER_HOME")
    yield prefix
    for process in prefix.programs():
        with suppress(psutil.Error):
            process.kill()


def probe(wine, name, *arguments):
    return wine.start_python(windows_path(Path(__file__).with_name("probes.py")), name, *arguments)


def result_of(process):
    done = process.finish()
    assert done.code == 0, done.err
    return json.loads(done.out)


def test_songs_are_analysed_backed_up_and_restored(wine, folder, model):
    for name in ("furusato.lrc", "molihua.lrc"):
        shutil.copy(EXAMPLES / name, folder / f"歌 {name}")
    (folder / "아리랑.lrc").write_text("[00:01.00]나를 버리고 가시는 님은\n")

    done = wine.backline("song", folder / "*.lrc", "--json")

    assert done.code == 0, done.err
    songs = {song["language"]: song for song in done.items}
    assert {language: song["state"] for language, song in songs.items()} == dict.fromkeys(
        ("ja", "zh", "ko"), "succeeded"
    )
    assert songs["ja"]["lines"][0]["translation"] == translated("兎追いしかの山")
    for language, reading in {"ja": "うさぎ", "zh": "mò", "ko": "nareul"}.items():
        assert reading in linux_path(songs[language]["files"]["html"]).read_text()

    backup, new_home = windows_path(folder / "备份.db"), windows_path(folder / "new home")
    assert "茉莉花" in result_of(probe(wine, "list_a_restored_backup", backup, new_home))


def test_ctrl_c_cancels_a_song(wine, folder, model):
    (lyrics := folder / "song.txt").write_text("\n".join(verses(3)))
    model.hold(lambda request: True)
    command = wine.start_backline("song", lyrics, "--json")
    eventually(lambda: model.asked or command.poll() is not None, 400)

    command.send_signal(signal.SIGINT)

    done = command.finish()
    assert (done.code, done.item["state"]) == (130, "canceled"), done.err


def test_a_stream_is_cut_and_published(wine, folder, monkeypatch):
    recording = make_recording(folder / "录制-123-20261224-210000-001-歌回.flv", 20)
    (set_list := folder / "歌单.txt").write_text('0:01 - 0:06 故郷: "1/2"?\n0:10 - 0:15 NUL\n')
    wine.share_cached(folder_of(TINY))
    with WhisperServer() as server:
        monkeypatch.setenv("BACKLINE_WHISPER_URL", server.url)
        monkeypatch.setenv("BACKLINE_WHISPER_KEY", whisper_server.KEY)
        found = wine.backline("stream", recording, "--until", "song_detect", "--json")
        shutil.copy(set_list, linux_path(found.item["files"]["songs_txt"]))

        done = wine.backline("stream", recording, "--json")

    assert (done.code, done.item["state"]) == (0, "collection_synced"), done.err
    clips = sorted(linux_path(done.item["files"]["library"]).glob("0*.mp4"))
    assert [clip.name for clip in clips] == ["01 故郷_ _1_2_.mp4", "02 _NUL.mp4"]
    with av.open(str(clips[0])) as clip:
        assert clip.metadata["title"] == '故郷: "1/2"?'
    assert seen(clips[1])[0][1] == pytest.approx(10, abs=0.1)
    assert not list(folder.rglob("*.part"))


def test_ffmpeg_takes_a_drive_letter_in_the_subtitles_filter(wine, folder):
    assert result_of(probe(wine, "draw_subtitles", windows_path(folder))) == "ffmpeg opened it"


def test_up_works_and_stops_cleanly(wine, folder, model):
    stack = wine.up()
    model.hold(lambda request: "the day" in str(request.line))
    with httpx2.Client(base_url=stack.console, trust_env=False, timeout=120) as console:

        def shows(page, text):
            return text in html.unescape(console.get(page).text)

        assert "need Linux" in console.post("/tasks", data={"goal": "Fix it", "repo": "."}).text
        pages = [
            console.post("/songs", data={"lyrics": "\n".join(lines)}).headers["location"]
            for lines in (["兎追いしかの山"], [*verses(1), *verses(1, of="the day")])
        ]
        for page, line in zip(pages, ("兎追いしかの山", *verses(1)), strict=True):
            eventually(partial(shows, page, translated(line)), 600, every=2)
        eventually(lambda: any(folder.glob("home/results/*/*.html")))

    stack.send_signal(signal.SIGINT)

    done = stack.finish()
    assert (done.code, done.err) == (0, "")
    assert eventually(lambda: not wine.programs())
    song = wine.backline("show", re.search(r"song-\w+", pages[1])[0], "--json").item
    assert (song["state"], song["reason"]) == ("running", None)
    assert lines_in(song, "succeeded") == verses(1)
    (log,) = (folder / "home/logs").glob(f"*{song['run_ids'][-1]}.log")
    assert "The worker was told to shut down" in log.read_text()
    assert "Traceback" not in (folder / "home/dagster/services.log").read_text()


def test_children_end_when_their_parent_is_killed(wine):
    parent = probe(wine, "start_a_family")
    eventually(lambda: "started" in parent.printed or parent.poll() is not None, 400)
    assert len(wine.programs()) == 3, parent.printed

    parent.kill()

    assert eventually(lambda: not wine.programs())


def test_a_child_that_accepts_stop_requests_gets_time_and_others_are_killed(wine):
    assert result_of(probe(wine, "stop_children")) == {"accepts": 7, "other_was_killed": True}


def test_open_files_are_noticed_and_waited_for(wine, folder):
    assert result_of(probe(wine, "use_open_files", windows_path(folder))) == {
        "is_being_written": {"ab": True, "rb": False},
        "after_a_reader": "new",
        "after_a_reader_that_stays": "new",
        "error": "it is open in another program, or read-only. Close it and try again",
        "files": ["file"],
    }


def test_every_module_imports_and_what_needs_linux_says_so(wine, folder):
    found = result_of(probe(wine, "try_everything"))

    assert found["encoding"] == "cp936"
    assert found["doctor"] == ["home", "database", "disk", "ffmpeg", "packages"]
    assert len(found["commands"]) == 8
    for code, said in found["commands"].values():
        assert code == 2
        assert re.fullmatch(r"backline: [\w ]+ need Linux\. .* WSL .*\n", said)
    assert len(found["jobs"]) == 2
    assert all("need Linux" in said for said in found["jobs"].values())
    assert found["items"] == ""


def test_run_cmd_installs_once_and_passes_arguments_and_the_exit_code_on(wine, folder):
    scripts = {
        name: (ROOT / name).read_bytes().decode() for name in ("run.cmd", "scripts/install.py")
    }
    for name, text in (SMALL_PROJECT | scripts).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    programs = wine.python.parent, wine.python.parent / "Lib/site-packages/bin"

    def run(*path):
        variables = {"WINEPATH": ";".join(map(windows_path, path)), "PYTHONPATH": ""}
        command = "cmd", "/c", "run.cmd", "stream", "歌 回.flv"
        return wine.start(*command, cwd=folder, UV_OFFLINE="1", **variables).finish()

    without_python, first, second = run(), run(*programs), run(*programs)

    assert (without_python.code, "needs uv, or Python" in without_python.err) == (2, True)
    for done in (first, second):
        assert (done.code, done.out) == (3, ascii(["stream", "歌 回.flv"]) + "\n"), done.err
    assert ("Installing" in first.err, second.err) == (True, "")
    assert list(folder.glob(".venv/.installed-*-streams"))
