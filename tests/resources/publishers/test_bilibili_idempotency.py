from itertools import count

import pytest

from resources.errors import NotYet, WorkError
from tests.support.fakes.bilibili_rig import STEPS, Killed

LONG_LIST = [f"{number} {'長' * 300}" for number in range(4)]
# Each write, and which of its kind it is: the second comment is a reply.
WRITES = [
    *((name, 1) for name in ("cover", "chunk", "complete", "submit", "comment", "pin", "episode")),
    ("comment", 2),
    ("episode", 2),
]


def at(name, nth, effect):
    seen = count(1)
    return lambda now: effect() if now == name and next(seen) == nth else None


def drop():
    return "drop"


def run_until_done(rig):
    """Retry as the pipeline and a person would. Returns how often the person was asked."""
    asked = 0
    for step in STEPS:
        for _ in range(4):
            try:
                rig.finish(step)
                break
            except Killed:
                rig.journal.dies = lambda: False
            except WorkError as error:
                assert error.retryable or error.reason == "unclear_result"
                asked += not error.retryable
    return asked


def assert_everything_is_there_once(rig):
    site, (video,) = rig.site, rig.videos
    assert video.parts[0].content == rig.release.songs_only.read_bytes()
    assert [upload for upload in site.uploads if upload.complete] == video.parts
    assert [each.message for each in site.comments] == rig.publisher.preview(rig.release)[
        "comments"
    ]
    assert [each.root for each in site.comments] == [None, site.pinned[video.aid].rpid]
    assert (site.episodes("Streams"), site.episodes("Songs")) == ([rig.full.aid], [video.aid])


@pytest.mark.parametrize(("name", "nth"), WRITES)
@pytest.mark.parametrize("hook", ["before", "after_write"])
@pytest.mark.parametrize("killed", [False, True], ids=["dropped", "killed"])
def test_a_fault_around_any_write_leaves_one_of_everything(rig, site, name, nth, hook, killed):
    def fault():
        rig.journal.dies = lambda: killed
        return "drop"

    rig.cut(LONG_LIST)
    setattr(site, hook, at(name, nth, fault))
    asked = run_until_done(rig)
    assert_everything_is_there_once(rig)
    assert asked == (hook == "before" and name in ("submit", "comment", "episode"))


@pytest.mark.parametrize("nth", range(1, 21))
def test_a_kill_at_any_journal_write_leaves_one_of_everything(rig, nth):
    rig.cut(LONG_LIST)
    rig.journal.dies = lambda: len(rig.journal.versions) == nth
    assert run_until_done(rig) == 0
    assert_everything_is_there_once(rig)


def test_finished_steps_write_nothing_when_called_again(rig, site):
    rig.finish()
    writes = +site.writes
    rig.finish()
    assert +site.writes == writes


def test_a_slow_archive_is_found_by_its_files_behind_pages_of_same_titles(rig, site):
    def bury():
        for _ in range(11):
            site.add_archive(rig.videos[0].title)
        return "drop"

    site.listing_delay = 4
    site.after_write = at("submit", 1, bury)
    assert rig.finish("publish").bvid == rig.videos[0].bvid
    assert (rig.waits, site.writes["submit"]) == ([2, 4, 8, 16], 1)


def test_a_list_that_is_over_the_limit_is_no_proof_that_a_video_is_missing(rig, site, monkeypatch):
    def bury():
        for _ in range(25):
            site.add_archive("Another")
        return "drop"

    monkeypatch.setattr("resources.publishers.bilibili.api.MAX_PAGES", 1)
    site.after_write = at("submit", 1, bury)
    assert "has not ended after 1 page" in str(rig.failure("publish"))
    assert site.writes["submit"] == 1


def test_a_comment_is_found_behind_pages_of_other_peoples_copies(rig, site):
    def bury():
        for _ in range(11):
            site.add_comment(site.comments[0].aid, site.comments[0].message, mid=7)
        return "drop"

    site.after_write = at("comment", 1, bury)
    rig.finish("publish", "comment")
    assert (list(site.pinned.values()), site.writes["comment"]) == (site.comments[:1], 1)


def test_a_retry_after_the_question_looks_before_it_writes(rig, site):
    site.listing_delay = 1000
    site.after_write = at("submit", 1, drop)
    error = rig.failure("publish")
    assert (error.reason, error.retryable) == ("unclear_result", False)
    assert rig.videos[0].title in str(error) and "creator centre" in str(error)
    rig.videos[0].listings_hidden = 0
    assert rig.finish("publish").bvid == rig.videos[0].bvid
    assert site.writes["submit"] == 1


def test_one_miss_proves_nothing_however_late_it_is(rig, site):
    site.before = at("submit", 1, drop)
    with pytest.raises(NotYet):
        rig.call("publish")
    rig.later(days=2)
    with pytest.raises(NotYet):
        rig.call("publish")


@pytest.mark.parametrize("doubtful", [False, True])
def test_new_cuts_replace_nothing_and_the_set_list_fits_what_is_out(rig, site, doubtful):
    set_list = rig.publisher.preview(rig.release)["comments"]
    if doubtful:
        site.listing_delay, site.after_write = 1, at("submit", 1, drop)
        with pytest.raises(NotYet):
            rig.call("publish")
    else:
        assert rig.finish("publish", "publish").note is None
    rig.cut(["Another song"])
    receipt = rig.finish("publish")
    rig.finish("comment")
    assert [receipt.bvid] == [video.bvid for video in rig.videos]
    assert "stays as it is" in receipt.note and len(site.uploads) == 1
    assert [comment.message for comment in site.comments] == set_list


def test_another_accounts_cookies_cannot_resolve_an_unclear_write(rig, site):
    site.listing_delay, site.after_write = 1, at("submit", 1, drop)
    with pytest.raises(NotYet):
        rig.call("publish")
    site.mid += 1
    assert rig.failure("publish").reason == "wrong_account"


def test_a_question_that_nobody_answered_is_asked_again(rig, site):
    site.listing_delay, site.after_write = 1000, at("submit", 1, drop)
    for _ in range(3):
        assert "`backline retry {id}`" in rig.failure("publish").next_action
        rig.change(answers=0)
    assert site.writes["submit"] == 1


def test_an_archive_is_found_after_a_part_was_removed(rig, site):
    rig.table |= {"parts": True, "part_pause_seconds": 0}
    site.after_write = at("submit", 1, lambda: rig.videos[0].parts.pop() and "drop")
    assert [rig.finish("publish").bvid] == [video.bvid for video in rig.videos]


def test_nothing_is_sent_again_while_an_archive_of_the_same_title_cannot_be_viewed(rig, site):
    site.after_write = at("submit", 1, drop)
    site.refuse("view", -404, times=1000)
    for _ in range(3):
        assert rig.failure("publish").reason == "unclear_result"
    assert site.writes["submit"] == 1


def test_an_archive_that_turns_up_during_a_new_upload_is_taken(rig, site):
    site.listing_delay, site.after_write = 1000, at("submit", 1, drop)
    rig.failure("publish")
    rig.cut(["Another song"])
    site.before = at("chunk", 1, lambda: setattr(rig.videos[0], "listings_hidden", 0))
    assert [rig.finish("publish").bvid] == [video.bvid for video in rig.videos]


def test_a_set_list_that_a_person_posted_after_a_captcha_is_only_pinned(rig, site):
    site.refuse("comment", 12015)
    rig.failure()
    theirs = site.add_comment(rig.videos[0].aid, rig.publisher.preview(rig.release)["comments"][0])
    rig.finish("comment")
    assert site.comments == list(site.pinned.values()) == [theirs]


def test_a_reworded_set_list_that_the_owner_pinned_is_accepted(rig, site):
    rig.cut(LONG_LIST)
    site.refuse("comment", 12016, times=9)
    rig.failure()
    aid = rig.videos[0].aid
    site.pinned[aid] = theirs = site.add_comment(aid, "00:00 Reworded")
    rig.finish("comment", "comment")
    assert (site.comments, site.requests.count("comment")) == ([theirs], 1)


def test_a_reworded_reply_is_accepted(rig, site):
    rig.cut(LONG_LIST)
    site.after_write = at("pin", 1, lambda: site.refuse("comment", 12016, times=9))
    rig.failure()
    site.add_comment(rig.videos[0].aid, "Reworded", site.comments[0].rpid)
    rig.finish("comment")
    assert len(site.comments) == 2


def test_a_removed_comment_is_posted_again_only_after_an_answer(rig, site):
    site.after_write = at("comment", 1, site.comments.clear)
    for _ in range(3):
        assert rig.failure().reason == "comment_not_found"
    assert not site.comments
    rig.answer()
    rig.finish("comment")
    assert [site.pinned[rig.videos[0].aid]] == site.comments
