import pytest

from resources.errors import NotYet


def test_waits_for_review_start_short_and_grow_to_ten_minutes(rig, site):
    site.review_polls = 11
    rig.finish("publish", "comment")
    assert rig.waits == [2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600]
    assert site.requests.count("comment") == 1


def test_a_review_of_days_goes_to_a_person_whose_retry_waits_again(rig, site):
    site.review_polls = 1000
    rig.finish("publish")
    for _ in range(5):
        with pytest.raises(NotYet):
            rig.call("comment")
        rig.later(days=1)
    assert rig.failure("comment").reason == "review_overdue"
    with pytest.raises(NotYet):
        rig.call("comment")


def test_an_archive_that_cannot_be_seen_yet_is_waited_for(rig, site):
    site.refuse("view", -404, times=2)
    rig.finish("publish", "comment")
    assert site.pinned


@pytest.mark.parametrize("step", ["comment", "b"])
def test_a_rejected_video_gives_the_sites_reason(rig, site, step):
    site.reject_reason = "时间戳跳变"
    error = rig.failure("publish", step)
    assert (error.reason, error.retryable) == ("video_rejected", False)
    assert "时间戳跳变" in str(error)


def test_a_private_run_ends_though_it_takes_no_comments(rig, site):
    rig.table["private"] = True
    assert "private" in rig.finish("publish", "comment").note
    rig.finish("b")
    assert site.episodes("Songs") == [rig.videos[0].aid] and not site.comments


def test_a_scheduled_video_is_filed_at_once_and_commented_when_it_opens(rig, site):
    rig.table["publish_after_hours"] = 10 * 24
    rig.finish("publish", "b")
    for _ in range(10):
        with pytest.raises(NotYet, match="scheduled for"):
            rig.call("comment")
        rig.later(days=1)
    rig.finish("comment")
    assert site.pinned


def test_a_comment_that_the_owner_pinned_is_left_in_place(rig, site):
    aid = rig.finish("publish").aid
    site.pinned[aid] = theirs = site.add_comment(aid, "Thank you all")
    assert rig.failure("comment").reason == "pin_refused"
    assert site.pinned[aid] is theirs
