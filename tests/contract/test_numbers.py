"""Every numeric setting and flag takes its number or refuses it. None ends in a stack trace."""

import click
import pytest
from annotated_types import Le

from backline.cli import build_cli
from resources.errors import Refused
from resources.settings import Settings, load_settings

EXTREMES = ("inf", "-inf", "nan", "1e300", "9" * 30, "-" + "9" * 30)
NUMERIC = [name for name, info in Settings.model_fields.items() if info.annotation in (int, float)]


@pytest.mark.parametrize("name", NUMERIC)
def test_an_extreme_setting_is_refused_by_name(name, monkeypatch):
    for value in EXTREMES:
        monkeypatch.setenv(f"BACKLINE_{name.upper()}", value)
        with pytest.raises(Refused, match=f"BACKLINE_{name.upper()} is wrong"):
            load_settings()


@pytest.mark.parametrize(
    "line",
    [
        "lease_seconds = inf",
        "extra_body = {temperature = nan}",
        "prices = {m = 1e308}",
        "max_tokens = " + "9" * 5000,
        "extra_body = " + "[" * 5000,
    ],
    ids=lambda line: line[:20],
)
def test_an_extreme_value_in_the_settings_file_is_refused_in_one_line(backline, tmp_path, line):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "backline.toml").write_text(line)

    done = backline("list")

    assert (done.code, done.err.count("\n")) == (2, 1)


def test_a_song_succeeds_with_every_setting_at_its_highest(backline, model, monkeypatch):
    for name in NUMERIC:
        (highest,) = (rule.le for rule in Settings.model_fields[name].metadata if type(rule) is Le)
        monkeypatch.setenv(f"BACKLINE_{name.upper()}", str(highest))

    assert backline.json("song", backline.write(["Row the boat"])).item["state"] == "succeeded"


def test_an_extreme_flag_is_refused(backline):
    lyrics, cli = backline.write(["Row the boat"]), build_cli()
    song = backline.json("song", lyrics).item["id"]
    arguments = {"item_id": song, "line": "1", "role": "coder"}
    numbers = (click.types.IntParamType, click.types.FloatParamType)
    for name in cli.list_commands(click.Context(cli)):
        params = cli.get_command(click.Context(cli), name).params
        positional = [each.name for each in params if isinstance(each, click.Argument)]
        for param in (each for each in params if isinstance(each.type, numbers)):
            for value in EXTREMES:
                given = arguments | {param.name: value}
                flag = [] if param.name in positional else [f"{param.opts[0]}={value}"]
                done = backline(name, *flag, "--", *(given.get(n, lyrics) for n in positional))
                assert done.code == 2, (name, param.name, value, done.err)
