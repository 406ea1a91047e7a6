import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from resources.publishers.bilibili.metadata import fit_line, fit_pages, utf16_units

CHARACTERS = ["a", "歌", "𠮷", "e\u0301", "👍🏽", "👨‍👩‍👧", "🇯🇵", "❤️", "ｶﾞ", "\u1112\u1161\u11ab"]
seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(st.lists(st.sampled_from(CHARACTERS), max_size=40), st.integers(1, 80))
def test_text_is_cut_after_the_last_whole_character_that_fits(characters, limit):
    starts = ["".join(characters[:count]) + "…" for count in range(len(characters))]
    fitting = [each for each in (*starts, "".join(characters)) if utf16_units(each) <= limit]
    assert fit_line("".join(characters), limit) == fitting[-1]


@seeded
@given(st.lists(st.text(st.characters(exclude_categories=()))), st.integers(1, 80))
def test_any_lines_go_into_pages_within_the_limit(lines, limit):
    pages = fit_pages(lines, limit)
    assert all(utf16_units(page) <= limit for page in pages)
    assert "\n".join(pages) == "\n".join(fit_line(each, limit) for each in lines)


def test_the_site_takes_every_field_of_an_overlong_release(rig, site):
    long = "𠮷,\n" * 900
    rig.cut([long, long])
    rig.change(title=long, streamer=long)
    rig.table |= {"parts": True, "original": False, "source": "{title}"}
    rig.finish("publish", "comment", "b")
    assert len(site.comments) == 2


@pytest.mark.parametrize("key", ["mika", "4242"])
def test_a_streamer_overrides_the_table_by_name_or_room(rig, key):
    own = {"title": "{streamer}: {count} songs", "tags": "a，b, a", "collection_a": ""}
    rig.table |= {"category": 28, "streamers": {key: own, "Other": {"category": 1}}}
    fields = rig.publisher.preview(rig.release)["fields"]
    assert (fields["title"], fields["tag"], fields["tid"]) == ("Mika: 3 songs", "a,b", 28)
    assert not rig.publisher.has("a", rig.release)


@pytest.mark.parametrize(
    ("table", "named"),
    [
        *(({"title": bad}, "bilibili.title") for bad in ("{title.x}", "{}", "{", "{date:9}", " ")),
        ({"tittle": "x"}, "bilibili.tittle"),
        ({"tags": list("abcdefghijk")}, "bilibili.tags"),
        ({"original": False}, "`source`"),
        ({"publish_after_hours": 1}, "bilibili.publish_after_hours"),
        ({"cover": "songs.mp4"}, "bilibili.cover"),
        ({"streamers": ["Mika"]}, "bilibili.streamers"),
        ({"streamers": {"Other": {"private": "perhaps"}}}, 'bilibili.streamers."Other".private'),
    ],
)
def test_a_wrong_setting_is_named_before_anything_is_uploaded(rig, site, table, named):
    rig.table |= table
    error = rig.failure("publish")
    assert (error.reason, error.retryable) == ("bad_settings", False)
    assert named in str(error) and not +site.writes


def test_more_songs_than_a_video_has_parts_is_reported_before_uploading(rig, site):
    rig.table["parts"] = True
    rig.change(tracks=rig.release.tracks[:1] * 101)
    assert "bilibili.parts" in str(rig.failure("publish")) and not site.uploads
