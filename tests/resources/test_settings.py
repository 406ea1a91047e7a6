import pytest

from resources.errors import Refused
from resources.languages import language_tag, users_language
from resources.settings import load_settings


@pytest.fixture
def write_settings(tmp_path):
    (tmp_path / "home").mkdir()
    return (tmp_path / "home" / "backline.toml").write_bytes


def test_the_environment_comes_before_the_file(write_settings, monkeypatch):
    write_settings(
        b'\xef\xbb\xbfmodel = "filed"\r\nconcurrency = 3\r\nOPENAI_API_KEY = "sk-filed"\r\n'
        b'openai_base_url = "http://127.0.0.1:1/v1"\r\n[prices]\r\nfiled = [1, 4]\r\n'
    )
    monkeypatch.setenv("BACKLINE_MODEL", "exported")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:2/v1")
    monkeypatch.setenv("BACKLINE_CONCURRENCY", "")

    settings = load_settings()

    assert (settings.model, settings.concurrency) == ("exported", 3)
    assert settings.openai_base_url == "http://127.0.0.1:2/v1"
    assert settings.openai_api_key.get_secret_value() == "sk-filed"
    assert settings.prices["filed"].of(1_000_000, 500_000) == 3
    assert "sk-filed" not in repr(settings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("BACKLINE_CONCURRENCY", "0"),
        ("BACKLINE_CONCURRENCY", "many"),
        ("BACKLINE_PRICES", "cheap"),
        ("BACKLINE_PRICES", '{"m": -1}'),
        ("BACKLINE_EXTRA_BODY", "[1]"),
        ("BACKLINE_DATABASE_URL", "mysql://user:hunter2@127.0.0.1/db"),
        ("OPENAI_BASE_URL", "localhost:8080"),
        ("OPENAI_API_KEY", "hunter2\u200b"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not_shown(backline, monkeypatch, name, value):
    monkeypatch.setenv(name, value)

    done = backline("list")

    assert done.code == 2
    assert name in done.err
    assert "hunter2" not in done.err


@pytest.mark.parametrize(("content", "cause"), [(b"modle = 'x'", "modle"), (b"model =", "TOML")])
def test_a_wrong_settings_file_is_refused(write_settings, content, cause):
    write_settings(content)

    with pytest.raises(Refused, match=cause):
        load_settings()


@pytest.mark.parametrize(
    ("typed", "tag"),
    [
        ("EN", "en"),
        ("English", "en"),
        ("zh_CN", "zh"),
        ("中文", "zh"),
        ("jp", "ja"),
        ("pt-br", "pt-BR"),
        ("zh-TW", "zh-Hant-TW"),
    ],
)
def test_a_language_is_understood_as_people_type_it(typed, tag):
    assert language_tag(typed) == tag


@pytest.mark.parametrize(
    ("locale", "tag"),
    [("de_DE.UTF-8", "de"), ("zh_TW.UTF-8", "zh-Hant"), ("C.UTF-8", "en"), ("xx_YY", "en")],
)
def test_the_default_language_is_the_locales(monkeypatch, locale, tag):
    for name in ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LC_CTYPE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LANG", locale)

    assert users_language() == tag
