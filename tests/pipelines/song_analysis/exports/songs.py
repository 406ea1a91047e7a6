"""Songs for the export tests. Their translations, meanings and notes are model-written."""

from pipelines.song_analysis.result import KeyWord, Line, Note, Song, Summary, Word
from resources.lyric_files.lyrics import SetAside

CREDIT = "Meanings from CC-CEDICT (CC BY-SA 4.0)."


def line(text, start_ms=None, translation=None, **fields):
    fields.setdefault("words", (Word(surface=text),))
    fields.setdefault("state", "done")
    return Line(number=0, text=text, start_ms=start_ms, translation=translation, **fields)


def line_of(*words, **fields):
    return line("".join(word.surface for word in words), words=words, **fields)


def song(*lines, **fields):
    numbered = [each.model_copy(update={"number": n}) for n, each in enumerate(lines, start=1)]
    defaults = {"id": "s1", "title": "Song", "language": "ja", "to": "en", "model": "scripted"}
    return Song(lines=numbered, **defaults | fields)


def word(surface, reading=None, romanization=None, meaning=None, pos=None, base=None):
    return Word(
        surface=surface,
        base=base or surface,
        reading=reading,
        romanization=romanization,
        meaning=meaning,
        pos=pos,
    )


def furusato():
    home = line_of(
        word("忘れ", "わすれ", "wasure", "to forget", "verb", base="忘れる"),
        word("がたき", "がたき", "gataki", "hard to", "suffix", base="がたし"),
        word("故郷", "ふるさと", "furusato", "home village", "noun"),
        translation="The home I cannot forget",
        romanization="wasuregataki furusato",
        notes=(Note(kind="grammar", text="がたき is the classical form of がたい."),),
    )
    return song(
        line_of(
            word("兎", "うさぎ", "usagi", "rabbit", "noun"),
            word("追い", "おい", "oi", "to chase", "verb", base="追う"),
            word("、"),
            word("山", "やま", "yama", "mountain", "noun"),
            start_ms=1000,
            translation="Chasing rabbits, the mountain",
            reading="うさぎおい、やま",
            romanization="usagi oi, yama",
        ),
        home.model_copy(update={"start_ms": 4000}),
        home.model_copy(update={"start_ms": 7250}),
        title="故郷",
        artist="文部省唱歌",
        summary=Summary(
            theme="Longing for home",
            story="Someone far away remembers a village.",
            difficulty="intermediate",
            difficulty_reason="The endings are classical.",
            key_words=(KeyWord(word="故郷", meaning="hometown", why="It ends each verse."),),
        ),
        set_aside=(SetAside(line_number=3, text="作詞: 高野辰之", reason="a credit"),),
    )


def saying_everywhere(text):
    """A song in which every field that a file or a model fills holds `text`."""
    return song(
        line_of(
            word(text, text + "r", text + "z", text, text, base=text + "b"),
            start_ms=1000,
            translation=text,
            reading=text + "r",
            romanization=text + "z",
            file_translation=text + "f",
            notes=(Note(kind="culture", text=text),),
            warnings=(text,),
        ),
        line(text, 2000, state="failed", message=text),
        title=text,
        artist=text,
        model=text,
        summary=Summary(
            theme=text,
            story=text,
            difficulty="beginner",
            difficulty_reason=text,
            key_words=(KeyWord(word=text, meaning=text, why=text),),
        ),
        set_aside=(SetAside(line_number=1, text=text, reason=text),),
        warnings=(text,),
        credits=(text,),
    )
