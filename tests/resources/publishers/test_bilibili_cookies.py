import json

import pytest

from resources.errors import WorkError
from resources.publishers.bilibili.api import read_cookies
from resources.settings import Settings

LOGIN = {"SESSDATA": "ab12%2C1799999999%2Ccd*c1", "bili_jct": "0123abcd"}
HEADER = "theme=dark; SESSDATA=ab12%2C1799999999%2Ccd*c1; bili_jct=0123abcd"
NETSCAPE = """# Netscape HTTP Cookie File
#HttpOnly_.bilibili.com\tTRUE\t/\tTRUE\t1799999999\tSESSDATA\tab12%2C1799999999%2Ccd*c1
.bilibili.com\tTRUE\t/\tFALSE\t0\tempty\t
.bilibili.com\tTRUE\t/\tFALSE\t0\tbili_jct\t0123abcd
# .bilibili.com\tTRUE\t/\tFALSE\t0\tbili_jct\told
.bilibili.tv\tTRUE\t/\tFALSE\t0\tSESSDATA\tforeign
.notbilibili.com\tTRUE\t/\tFALSE\t0\tbili_jct\tforeign
"""
LISTED = [{"name": name, "value": value} for name, value in LOGIN.items()]
FORMS = {
    "biliup": json.dumps({"cookie_info": {"cookies": LISTED}, "token_info": {}}, indent=2),
    "extension": json.dumps([*LISTED, {"domain": ".a.test", "name": "SESSDATA", "value": "x"}]),
    "netscape": NETSCAPE,
    "netscape with spaces": NETSCAPE.replace("\t", "    "),
    "header": f"Cookie: {HEADER}\n",
    "quoted header": f"-H 'cookie: {HEADER}'",
    "unescaped header": HEADER.replace("%2C", ","),
    "a cookie a line": HEADER.replace("; ", "\n"),
}


def read(folder, given):
    return read_cookies(Settings(home=folder, start_folder=folder, bilibili_cookies=given))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_the_login_is_read_from_files_as_people_save_them(tmp_path, form, encoding):
    (tmp_path / "登录.txt").write_text(FORMS[form], encoding=encoding, newline="\r\n")
    assert read(tmp_path, "登录.txt") == LOGIN


def test_the_setting_can_be_the_header_itself(tmp_path):
    assert read(tmp_path, f" Cookie: {HEADER}\n") == LOGIN


@pytest.mark.parametrize("given", [None, " ", "nowhere.json", ".", LOGIN["SESSDATA"]])
def test_a_missing_login_names_the_setting_but_no_secret(tmp_path, given):
    with pytest.raises(WorkError, match="BACKLINE_BILIBILI_COOKIES") as raised:
        read(tmp_path, given)
    assert raised.value.reason == "cookies_missing" and "ab12" not in str(raised.value)


@pytest.mark.parametrize(
    "content",
    [b"", b"SQLite format 3\0\1\2", FORMS["biliup"][:-30].encode(), b"[1]", b"SESSDATA=ab12"],
)
def test_a_file_without_a_login_is_named_and_never_quoted(tmp_path, content):
    (tmp_path / "cookies.txt").write_bytes(content)
    with pytest.raises(WorkError, match=r"cookies\.txt") as raised:
        read(tmp_path, "cookies.txt")
    assert (raised.value.reason, raised.value.retryable) == ("cookies_unusable", False)
    assert "ab12" not in str(raised.value).replace(str(tmp_path), "")
