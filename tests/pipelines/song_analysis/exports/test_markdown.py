import pytest
from markdown_it import MarkdownIt

from pipelines.song_analysis.exports import render
from tests.pipelines.song_analysis.exports.songs import furusato, saying_everywhere


def parse(song):
    return MarkdownIt().enable(["table", "strikethrough"]).parse(render(song, "md").decode())


def shape(tokens):
    return [(token.type, [child.type for child in token.children or ()]) for token in tokens]


def test_the_whole_analysis_is_there():
    text = render(furusato(), "md").decode()
    for part in (
        "**Theme:** Longing for home",
        "| 故郷 | hometown | It ends each verse. |",
        "### 1 (0:01) 兎追い、山",
        "うさぎおい、やま · usagi oi, yama",
        "> Chasing rabbits, the mountain",
        "| 追い | おい | 追う | verb | 追い: to chase |",
        "- Grammar: がたき is the classical form of がたい.",
        "| 3 | 作詞: 高野辰之 | a credit |",
    ):
        assert part in text


def test_a_repeated_line_points_to_its_first_explanation():
    text = render(furusato(), "md").decode()
    assert text.count("> The home I cannot forget") == 2
    assert text.count("to forget") == 1
    assert "as in line 2" in text


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script>",
        "a | b \\| c",
        "*a* _b_ ~~c~~ `d` &amp;",
        "![a](b.png) [c](d)",
        "# a #",
        "- a",
        "12. a",
        "    a",
        "a\n\n---\n```",
    ],
)
def test_text_never_becomes_markup(text):
    tokens = parse(saying_everywhere(text))
    assert shape(tokens) == shape(parse(saying_everywhere("plain")))
    assert tokens[1].children[0].content == " ".join(text.split())


@pytest.mark.parametrize("address", ["https://example.com/a_b", "www.example.com", "a@example.com"])
def test_a_bare_address_is_code_so_that_no_renderer_links_it(address):
    title = parse(saying_everywhere(f"see {address}"))[1].children
    assert [(child.type, child.content) for child in title][1:] == [("code_inline", address)]
