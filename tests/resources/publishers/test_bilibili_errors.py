import logging

import pytest

from resources.errors import NotYet
from tests.support.fakes.bilibili_rig import STEPS
from tests.support.fakes.bilibili_site import Refusal


@pytest.mark.parametrize(
    ("name", "code", "status"),
    [
        *(("preupload", code, 406) for code in (601, 406)),
        *(
            ("submit", code, 200)
            for code in (21070, 21186, 21540, 137022, 21564, 21566, -352, -412)
        ),
        *(("submit", None, status) for status in (412, 429)),
        *(("comment", code, 200) for code in (-509, -799)),
        ("pin", 12006, 200),
    ],
)
def test_throttling_waits_and_the_write_is_simply_repeated(rig, site, name, code, status):
    site.refuse(name, code, status=status)
    error = rig.failure()
    assert error.retryable and error.wait >= 10 and not isinstance(error, NotYet)
    rig.finish()
    assert len(rig.videos) == len(site.comments) == len(site.pinned) == len(site.uploads) == 1


@pytest.mark.parametrize(
    ("name", "code", "reason"),
    [
        *(("submit", code, "cookies_expired") for code in (-101, -111, -658)),
        *(("submit", code, "request_refused") for code in (-400, 21138)),
        ("submit", 21058, "too_many_parts"),
        ("submit", -102, "account_banned"),
        ("submit", -403, "forbidden"),
        ("episode", 20086, "collection_refused"),
        *(("comment", code, "comments_closed") for code in (12002, 12052)),
        *(("comment", code, "comment_refused") for code in (12016, 12025)),
        ("comment", 12015, "captcha"),
        ("comment", 12035, "forbidden"),
        ("comment", -404, "not_found"),
        *(("pin", code, "pin_refused") for code in (12029, 12030)),
    ],
)
def test_a_refusal_goes_to_a_person_whose_retry_resumes(rig, site, name, code, reason):
    site.refuse(name, code, "不行")
    error = rig.failure()
    assert (error.reason, error.retryable) == (reason, False) and "不行" in str(error)
    rig.finish()
    assert len(rig.videos) == len(site.comments) == len(site.pinned) == 1


@pytest.mark.parametrize(
    ("name", "code", "status"),
    [
        *(("submit", code, 200) for code in (10009, 20001, 69800, 21590, 98765)),
        *(("submit", code, 200) for code in (-112, -500, -503, -504)),
        *(("submit", None, status) for status in (200, 302, 502)),
        ("submit", -400, 500),
        ("comment", 12051, 200),
        ("episode", 20080, 200),
    ],
)
def test_an_unclear_answer_is_never_followed_by_a_second_write(rig, site, name, code, status):
    site.refuse(name, code, status=status)
    error = rig.failure()
    assert (error.reason, site.requests.count(name)) == ("unclear_result", 1)
    assert str(code if status == 200 and code else status) in str(error)


@pytest.mark.parametrize(("code", "status"), [(-500, 200), (None, 503), (None, 302)])
def test_a_read_that_fails_can_be_retried_and_follows_no_redirect(rig, site, code, status):
    site.refuse("nav", code, status=status)
    assert rig.failure().retryable and site.requests == ["nav"]


@pytest.mark.parametrize("step", STEPS)
def test_renewed_cookies_continue_from_the_step_that_failed(rig, site, step):
    for earlier in STEPS[: STEPS.index(step)]:
        rig.finish(earlier)
    site.expire_cookies()
    writes, saved = +site.writes, rig.cookies.read_bytes()
    assert rig.failure(step).reason == "cookies_expired"
    assert (+site.writes, rig.cookies.read_bytes()) == (writes, saved)
    site.write_cookies(rig.cookies)
    rig.finish()
    assert len(site.uploads) == len(rig.videos) == len(site.comments) == 1


def test_no_cookie_reaches_a_log_an_error_the_journal_or_a_receipt(rig, site, caplog):
    caplog.set_level(logging.DEBUG)
    site.refuse("submit", -500, f"Bad cookies: {site.cookies}")
    error = rig.failure()
    receipts = [rig.finish(step) for step in STEPS]
    told = f"{error} {receipts} {rig.journal.versions} {caplog.text}"
    assert "add/v3" in caplog.text
    assert not [name for name, value in site.cookies.items() if value in told]
    assert site.uploads[0].auth not in f"{error} {caplog.text} {rig.journal.read()}"


def test_a_cover_that_was_replaced_under_the_same_name_is_sent(rig, site):
    site.refuse("submit", -400)
    rig.failure()
    (rig.folder / "cover.jpg").write_bytes(b"\xff\xd8 another")
    rig.finish("publish")
    assert (rig.videos[0].fields["cover"], len(site.uploads)) == (site.covers[1], 1)


def test_an_upload_that_the_site_dropped_is_eventually_sent_again(rig, site):
    site.refuse("submit", 137022)
    rig.failure()
    site.uploads.clear()
    rig.failure()
    assert "uploads it again" in rig.failure().next_action
    rig.finish("publish")
    assert len(rig.videos) == len(site.uploads) == 1


@pytest.mark.parametrize("code", [137022, -101, -400])
def test_throttling_cookies_and_a_corrected_field_cost_no_upload(rig, site, code):
    site.refuse("submit", code, times=2)
    for _ in range(2):
        rig.failure()
        rig.answer()
    if code == -400:
        rig.table["category"] = 28
    rig.finish("publish")
    assert len(site.uploads) == 1


@pytest.mark.parametrize(
    ("code", "setting"),
    [
        (21001, "`title`"),
        (21002, "`category`"),
        (21005, "`tags`"),
        (21010, "`description`"),
        (21012, "`title`"),
    ],
)
def test_a_refused_field_names_its_setting_at_once(rig, site, code, setting):
    site.refuse("submit", code)
    error = rig.failure()
    assert (setting in str(error), error.retryable, rig.waits) == (True, False, [])
    rig.table |= {"title": "Another title", "human_type2": 1003}
    rig.finish("publish")
    assert (len(rig.videos), len(site.uploads)) == (1, 1)
    assert (rig.videos[0].fields["human_type2"], rig.videos[0].fields["tid"]) == (1003, 31)


@pytest.mark.parametrize("listing_delay", [0, 1])
def test_a_repeated_title_that_is_our_own_video_is_not_posted_again(
    rig, site, monkeypatch, listing_delay
):
    submit, site.listing_delay = site.submit, listing_delay

    def take_it_and_refuse(body):
        submit(body)
        raise Refusal(21012, "重复稿件")

    monkeypatch.setattr(site, "submit", take_it_and_refuse)
    if listing_delay:
        assert rig.failure("publish").reason == "title_repeated"
        rig.table["title"] = "Another title"
    assert [rig.finish("publish").bvid] == [video.bvid for video in rig.videos]
