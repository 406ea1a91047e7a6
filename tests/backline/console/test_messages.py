"""Stored messages in the reader's language, and flags as the labels of a form."""

import pytest

from pipelines.core.web.messages import translate_stored, with_labels
from pipelines.song_analysis.request import SongRequest
from resources.translation import load_language, using_language
from tests.support.catalogues import LOCALE, source_files


@pytest.fixture(scope="module")
def chinese():
    return load_language(LOCALE, "中文", [path.parent for path in source_files(".po")])


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        (
            "Not heard clearly, so timed by estimate: lines 1, 2, … (9 of 30).",
            "没有听清，时间为估计值：第 1, 2, … 句（30 句中的 9 句）。",
        ),
        ("The model did not follow the glossary: {n} line 3.", "模型没有遵守术语表：{n} line 3。"),
        ("A message of an earlier release: line 3.", "A message of an earlier release: line 3."),
    ],
)
def test_a_stored_message_is_translated_around_its_values(chinese, stored, shown):
    assert translate_stored(stored) == stored
    with using_language(chinese):
        assert translate_stored(stored) == shown


def test_only_the_requests_own_flags_become_labels():
    said = with_labels("Give --from, --audio FILE or --force, not a--to.", SongRequest)
    assert said == "Give “Sung in”, “The audio's path” or --force, not a--to."
