"""Measure how glossary matching grows when the terms and the text grow together."""

import random
import time
from itertools import islice, product

from pipelines.song_analysis.glossary import Glossary
from tests.support.naive_glossary import naively_matched

_HAN = [chr(code) for code in range(0x4E00, 0x4E00 + 2000)]


def indexed(entries: dict[str, str], lines: list[str]) -> list[list[str]]:
    glossary = Glossary(Glossary(entries).entries_in("\n".join(lines)))
    return [list(glossary.entries_in(line)) for line in lines]


def term_by_term(entries: dict[str, str], lines: list[str]) -> list[list[str]]:
    of_song = naively_matched("\n".join(lines), list(entries))
    return [naively_matched(line, of_song) for line in lines]


def case_variants(count: int) -> float:
    """Time the spellings of one word on a text that has it only inside longer words."""
    word = "lovesomebody"
    spellings = islice(product(*zip(word, word.upper(), strict=True)), count)
    entries = dict.fromkeys(map("".join, spellings), "word")
    start = time.process_time()
    Glossary(entries).entries_in(f"x{word}\n" * 10 * count)
    return time.process_time() - start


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
    for size in (100, 1_000):
        print(f"{size:,} case variants, {10 * size:,} lines: {case_variants(size):.3f} s")


if __name__ == "__main__":
    main()
