import random
import re

import pytest

from pipelines.song_analysis.glossary import Glossary, read_glossary
from pipelines.song_analysis.term_matching import TermIndex
from resources.errors import Refused
from tests.support.naive_glossary import naively_matched

TERMS = {"故郷": "old home, far away", "兎": "hare"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "# My terms\n故郷 = old home, far away\n\n兎=hare",
        "故郷 -> old home, far away\r\n兎 → hare\r\n",
        "故郷: old home, far away\n兎：hare\n",
        "故郷\told home, far away\tnoun\n兎\thare\t\n",
        'term,translation\r\n故郷,"old home, far away"\r\n,\r\n兎,hare\r\n',
        "sep=;\nMy list;\n;Term;Translation\n;故郷;old home, far away\n;兎;hare\n",
        "No\tTerm\tNotes\tTranslation\n1\t故郷\tnoun\told home, far away\n2\t兎\t\thare\n",
        "Notes;Translation;Term\nnoun;old home, far away;故郷\n;hare;兎\n",
        "term\t\ttranslation\n故郷\told home, far away\n兎\t\t\thare\n",
        '{"故郷": "old home, far away", "兎": "hare"}',
        '```json\n{"故郷": "old home, far away", "兎": "hare"}\n```\n',
    ],
)
def test_a_glossary_is_read_as_people_save_it(tmp_path, text, encoding):
    path = tmp_path / "terms"
    path.write_bytes(text.encode(encoding))

    assert read_glossary(path) == TERMS


def test_a_legacy_encoding_is_detected_or_refused_when_there_is_too_little_text(tmp_path):
    path = tmp_path / "terms"
    path.write_bytes("故郷 = home\n兎 = hare\nめぐる = circle\nつつがなし = well\n".encode("cp932"))
    assert read_glossary(path)["故郷"] == "home"

    path.write_bytes("故郷 = old home, far away\n兎=hare".encode("cp932"))
    with pytest.raises(Refused, match="Save it as UTF-8"):
        read_glossary(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a = b\nlonely\n", "line 2"),
        ("a = b\na = c\n", "line 2: 'a' already has"),
        ("# nothing\n", "no entries"),
        ('{"a": 1}', "must be text"),
        ('{"a": ', "not valid JSON"),
        ("a,b\nc," + "d" * 200_000, "line 2"),
        ('a,b\nc,"d\n' + "e,f\n" * 50_000, "line 2: a quote .* not closed"),
        ('a,b\nc,"d\ne,f\n', "line 2: a quote .* not closed"),
        ('a,b\nc,"d\ne,f\ng,"h"\n', "line 2: a quote .* not closed"),
        ('{"a":' * 100_000, "not valid JSON"),
        ('{"a": "' + "b" * 3000 + '"}', "over the limit"),
        ('a,"' + "b\n" * 3000 + '"', "line 1: over the limit"),
        ("term,translation,notes\na,,a note\n", "line 2"),
        ('[{"term": "a", "translation": "b"}]', "not as a list"),
        ("[\n" * 100_000, "not valid JSON"),
        ('{"a": "b",\n"c": " "}', "entry for 'c' has no term or no translation"),
        ('{"a": "b", "a": "c"}', "entry for 'a' is there twice"),
    ],
    ids=range(17),
)
def test_a_broken_glossary_is_refused_with_its_cause(tmp_path, text, cause):
    path = tmp_path / "terms"
    path.write_text(text)

    with pytest.raises(Refused, match=cause):
        read_glossary(path)


def test_terms_match_whole_words_and_the_longest_wins():
    glossary = {"art": "1", "New York": "2", "York": "3", "茉莉": "4", "茉莉花": "5"}

    found = Glossary(glossary).entries_in("My heart is in new york, 茉莉花")

    assert found == {"New York": "2", "茉莉花": "5"}


def test_entries_that_a_song_id_includes_are_read_as_in_the_first_release(tmp_path):
    (path := tmp_path / "terms").write_text(r'{"東京 タワー": "a", "何": "quoi\u00a0?"}', "utf-8")
    assert Glossary(read_glossary(path)).entries_in("何\u3000東京\u3000タワー") == {
        "何": "quoi\xa0?"
    }


@pytest.mark.parametrize(
    "letters", ["ab ", "aAb -", "花月あ", "a花 B1'", "ıiIİ s", "σςΣ ßẞsſ", "KK k.é", "Жж😀 ("]
)
def test_the_index_finds_what_trying_each_term_finds(letters):
    rng = random.Random(letters)

    def word(longest):
        return "".join(rng.choices(letters, k=rng.randint(1, longest)))

    for _ in range(300):
        terms = list(dict.fromkeys(word(4) for _ in range(rng.randint(0, 12))))
        text, index = "\n".join(word(20) for _ in range(3)), TermIndex(terms)

        assert index.matched(text) == naively_matched(text, terms), (text, terms)
        assert index.occurring(text) == [t for t in terms if re.search(re.escape(t), text, re.I)]


def test_a_case_variant_takes_a_place_once_a_match_has_taken_the_letter_beside_it():
    text, terms = "ab bkab", ["ab", "b\N{KELVIN SIGN}", "AB"]
    assert TermIndex(terms).matched(text) == naively_matched(text, terms) == terms


@pytest.mark.parametrize("text", ["Translation,Term\nhome,故郷\n", "```csv\n故郷,home\n```\n"])
def test_swapped_columns_and_a_code_fence_give_the_same_glossary(tmp_path, text):
    path = tmp_path / "glossary.csv"
    path.write_text(text, encoding="utf-8")
    assert read_glossary(path) == {"故郷": "home"}


@pytest.mark.parametrize("entry", [r'"river": "Fluss \ud83d"', r'"\udc00": "x"', r'"a": "\u0000"'])
def test_json_that_escapes_half_a_character_is_refused_in_one_printable_line(tmp_path, entry):
    path = tmp_path / "terms.json"
    path.write_text(f"{{{entry}}}")
    with pytest.raises(Refused, match="half of a character") as refusal:
        read_glossary(path)
    assert str(refusal.value).isprintable()
