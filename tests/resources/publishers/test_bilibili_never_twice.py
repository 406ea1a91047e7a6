from itertools import count

import pytest

from resources.errors import NotYet, WorkError
from tests.fakes.bilibili_rig import STEPS, Killed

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


def see_through(rig):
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
    asked = see_through(rig)
    assert_everything_is_there_once(rig)
    assert asked == (hook == "before" and name in ("submit", "comment", "episode"))


@pytest.mark.parametrize("nth", range(1, 21))
def test_a_kill_at_any_journal_write_leaves_one_of_everything(rig, nth):
    rig.cut(LONG_LIST)
    rig.journal.dies = lambda: len(rig.journal.versions) == nth
    assert see_through(rig) == 0
    assert_everything_is_there_once(rig)


def test_finished_steps_write_nothing_when_called_again(rig, site):
    rig.finish()
    writes = +site.writes
    rig.finish()
    assert +site.writes == writes


def test_a_slow_archive_is_found_by_its_files_behind_pages_of_namesakes(rig, site):
    def bury():
        for _ in range(11):
            site.add_archive(rig.videos[0].title)
        return "drop"

    site.listing_delay = 4
    site.after_write = at("submit", 1, bury)
    assert rig.finish("publish").bvid == rig.videos[0].bvid
    assert (rig.waits, site.writes["submit"]) == ([2, 4, 8, 16], 1)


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


def test_another_accounts_cookies_cannot_settle_a_doubt(rig, site):
    site.listing_delay, site.after_write = 1, at("submit", 1, drop)
    with pytest.raises(NotYet):
        rig.call("publish")
    site.mid += 1
    assert rig.failure("publish").reason == "wrong_account"
