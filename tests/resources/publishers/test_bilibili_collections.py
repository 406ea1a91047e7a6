from datetime import timedelta

import pytest


def test_a_collection_is_found_by_title_or_id_on_any_page(rig, site):
    for number in range(12):
        last = site.add_collection(f"Year {number}")
    rig.table |= {"collection_a": "Year 10", "collection_b": last.id}
    rig.finish("publish", "a", "b")
    assert (site.episodes("Year 10"), last.episodes) == ([rig.full.aid], [rig.videos[0].aid])


def test_an_unknown_collection_is_reported_with_those_that_exist(rig):
    rig.table["collection_b"] = "Sngs"
    error = rig.failure("publish", "b")
    assert (error.reason, error.retryable) == ("collection_not_found", False)
    assert "“Songs”" in str(error)


def test_a_video_that_a_person_filed_is_not_filed_again(rig, site):
    site.episodes("Streams").append(rig.full.aid)
    rig.finish("publish", "a")
    assert site.episodes("Streams") == [rig.full.aid]


def test_the_songs_only_video_is_never_taken_for_the_full_one(rig, site):
    site.archives.clear()
    error = rig.failure("publish", "a")
    assert (error.reason, error.retryable) == ("full_video_not_found", False)
    assert "backline stream FILE --full-video BV" in error.next_action
    for wrong in (rig.videos[0].bvid, "BV0000000000"):
        rig.change(full_video=wrong)
        assert rig.failure("a").reason == "full_video_not_found"


def test_two_matches_need_a_person_to_name_one(rig, site):
    other = site.add_archive("Evening karaoke, with chat")
    error = rig.failure("publish", "a")
    assert error.reason == "full_video_ambiguous" and other.bvid in str(error)
    rig.change(full_video=f"https://www.bilibili.com/video/{other.bvid}/?p=1")
    rig.finish("a")
    assert site.episodes("Streams") == [other.aid]


def test_other_days_streams_of_the_same_title_are_skipped(rig, site):
    at = rig.release.streamed_at
    site.add_archive("Evening karaoke", at - timedelta(days=7))
    site.add_archive("Evening karaoke", at + timedelta(days=7))
    site.add_archive(f"Evening karaoke {at - timedelta(days=1):%Y.%m.%d}")
    site.add_archive("Evening karaoke", reject_reason="Too dark")
    assert rig.finish("publish", "a").bvid == rig.full.bvid


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y年%m月%d日20点", "%Y%m%d-2000"])
def test_the_streams_date_in_a_title_decides(rig, site, form):
    dated = site.add_archive(f"Ｅｖｅｎｉｎｇ karaoke {rig.release.streamed_at:{form}}")
    assert rig.finish("publish", "a").bvid == dated.bvid


def test_an_undated_upload_from_before_the_stream_needs_a_person(rig, site):
    rig.full.ctime = int((rig.release.streamed_at - timedelta(hours=12)).timestamp())
    error = rig.failure("publish", "a")
    assert error.reason == "full_video_ambiguous" and rig.full.bvid in str(error)


def test_a_clip_is_too_short_to_be_the_stream_whatever_its_date(rig, site):
    site.add_archive(f"{rig.release.streamed_at:%F} Evening karaoke, a moment", duration=90)
    assert rig.finish("publish", "a").bvid == rig.full.bvid
