"""Measure how glossary matching grows when the terms and the text grow together."""

import random
import time

from pipelines.song_analysis.glossary import Glossary
from tests.support.naive_glossary import naively_matched

_HAN = [chr(code) for code in range(0x4E00, 0x4E00 + 2000)]


def indexed(entries: dict[str, str], lines: list[str]) -> list[list[str]]:
    glossary = Glossary(Glossary(entries).entries_in("\n".join(lines)))
    return [list(glossary.entries_in(line)) for line in lines]


def term_by_term(entries: dict[str, str], lines: list[str]) -> list[list[str]]:
    of_song = naively_matched("\n".join(lines), list(entries))
    return [naively_matched(line, of_song) for line in lines]


def main() -> None:
    rng = random.Random(1)
    for size in (1_000, 10_000, 100_000):
        terms = ["".join(rng.choices(_HAN, k=rng.randint(2, 6))) for _ in range(size)]
        lines = ["の".join(rng.choices(terms, k=4)) for _ in range(size // 10)]
        entries, results = dict.fromkeys(terms, "word"), []
        for match in (indexed, term_by_term) if size <= 10_000 else (indexed,):
            start = time.process_time()
            results.append(match(entries, lines))
            seconds = time.process_time() - start
            print(f"{size:,} terms, {len(lines):,} lines, {match.__name__}: {seconds:.3f} s")
        assert results[0] == results[-1]


if __name__ == "__main__":
    main()
