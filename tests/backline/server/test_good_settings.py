"""Under `up`, no edit of `backline.toml` that some part would refuse reaches any part."""

import pytest

from backline.server.alerts import Alerts
from backline.server.good_settings import GoodSettings
from resources.errors import Refused
from resources.settings import SETTINGS_FILE, load_settings

MISTAKES = {
    "[bilibili]\nprivat = true": "bilibili.privat",
    '[bilibili.streamers.Miku]\ntitle = "{name}"': 'bilibili.streamers."Miku".title',
    '[bilibili.streamers.Miku]\ncover = "gone.png"': "gone.png",
    'bilibili_cookies = "SESSDATA=hunter2"': "bili_jct",
    "[streamers.Miku]\nsubtitle = true": "subtitle is not one of",
    '[streamers.Miku]\npublish = "bilibil"': '[streamers."Miku"]: publish',
    '[streamers.Miku]\nsongbook = "gone"': "gone does not exist",
    '[streamers.Miku]\nmodel = "local:gone.gguf"': "gone.gguf",
    'songbook = "gone"': "BACKLINE_SONGBOOK",
    'songbook = "\\u0000"': "",
    'database_url = "postgres:/me:hunter2@127.0.0.1/db"': "database_url",
    'database_url = "postgresql://me:hunter2@127.0.0.1:1/db"': "database_url",
    'to = "Germn"': "BACKLINE_TO",
    'model = "local:gone.gguf"': "gone.gguf",
    'coder_model = "local:gone.gguf"': "gone.gguf",
    'whisper_model = "whisper tiny"': "BACKLINE_WHISPER_MODEL",
    'whisper_language = "jp"': "BACKLINE_WHISPER_LANGUAGE",
    'align_model = "base"': "BACKLINE_ALIGN_MODEL",
    'agent = "claude"\nclaude_command = "./gone"': "BACKLINE_CLAUDE_COMMAND",
}


@pytest.fixture
def edit(home, monkeypatch, tmp_path):
    monkeypatch.delenv("BACKLINE_TO")
    monkeypatch.chdir(tmp_path)

    def edit(concurrency, rest=""):
        (home.path / SETTINGS_FILE).write_text(f"concurrency = {concurrency}\n{rest}", "utf-8")

    return edit


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_not_used_and_is_told_once(home, edit, mistake):
    edit(1)
    said = []
    with GoodSettings(home.path, Alerts(home, said.append)) as settings:
        edit(2, mistake)
        assert load_settings().concurrency == 1  # Even before `up` has seen it.
        for _ in range(3):
            settings.check()
        (told,) = said
        assert MISTAKES[mistake] in told and "last good settings" in told and "hunter2" not in told
        assert load_settings().concurrency == 1
        with pytest.raises(Refused):
            load_settings({"max_goals": 3})

        edit(3)
        assert load_settings().concurrency == 3
        settings.check()
        assert "good again" in said[1]


def test_a_songbook_that_goes_away_does_not_hold_back_other_edits(home, edit, tmp_path):
    (titles := tmp_path / "titles.txt").write_text("晴天\n", "utf-8")
    rest = """
        songbook = "titles.txt"
        whisper_language = "zh-TW"
        streamers.Miku = { publish = "folder", songbook = "titles.txt" }
        bilibili.private = true
    """
    edit(1)
    said = []
    with GoodSettings(home.path, Alerts(home, said.append)) as settings:
        for concurrency in (2, 3):
            edit(concurrency, rest)
            assert load_settings().concurrency == concurrency
            settings.check()
            settings.check()
            titles.unlink(missing_ok=True)
    assert said == []
