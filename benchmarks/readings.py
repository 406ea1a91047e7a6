"""How often readings are right on the model-labelled lines, and what the dictionaries cost.

python benchmarks/readings.py [--misses]
"""

import argparse
import multiprocessing
import re
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

from pipelines.song_analysis.readings.display import line_reading
from pipelines.song_analysis.readings.japanese.kana import hiragana
from pipelines.song_analysis.readings.lookup import look_up
from pipelines.song_analysis.readings.reconciliation import ProposedWord, reconcile
from pipelines.song_analysis.result import Word

DATA = Path(__file__).with_name("data")
LABELS = DATA / "readings.txt"


@dataclass(frozen=True)
class LabelledLine:
    language: str
    words: tuple[ProposedWord, ...]

    @property
    def text(self) -> str:
        return "".join(word.surface for word in self.words)

    def by_dictionary(self) -> tuple[Word, ...]:
        return look_up(self.text, self.language)

    def when_proposed(self) -> tuple[Word, ...]:
        return reconcile(self.text, self.language, (), self.words).words

    def is_read_by(self, words: Sequence[Word]) -> bool:
        """Every kana, letter and tone must agree. Spaces and word boundaries do not count."""
        labelled = [Word(surface=word.surface, reading=word.reading) for word in self.words]
        right, given = (line_reading(line, self.language) or "" for line in (labelled, words))
        return "".join(right.split()) == "".join(given.split())


def labelled_lines() -> dict[str, list[LabelledLine]]:
    groups: dict[str, list[LabelledLine]] = {}
    language = ""
    for row in LABELS.read_text(encoding="utf-8").splitlines():
        if row.startswith("["):
            language = row.strip("[]")
        elif row and not row.startswith("#"):
            pairs = (word.partition("=") for word in row.split("|"))
            words = (ProposedWord(surface=text, reading=said or None) for text, _, said in pairs)
            groups.setdefault(language, []).append(LabelledLine(language, tuple(words)))
    return groups


def print_rates(*, with_misses: bool) -> None:
    print(f"{'language':<10}{'lines':>6}{'dictionary alone':>18}{'accepted when proposed':>24}")
    for language, lines in labelled_lines().items():
        misses = {
            way.__name__: [line for line in lines if not line.is_read_by(way(line))]
            for way in (LabelledLine.by_dictionary, LabelledLine.when_proposed)
        }
        alone, proposed = (len(lines) - len(missed) for missed in misses.values())
        print(f"{language:<10}{len(lines):>6}{alone:>18}{proposed:>24}")
        for way, missed in misses.items() if with_misses else ():
            for line in missed:
                print(f"  {way}: {line.text} → {line_reading(getattr(line, way)(), language)}")


def print_hard_lines(name: str, *, with_misses: bool) -> None:
    """Print how many lines are right with no model, and how well the marks find the others."""
    rows = (DATA / f"readings-{name}.tsv").read_text(encoding="utf-8").splitlines()
    cells = [row.split("\t") for row in rows if not row.startswith("#")]
    for language in ("ja", "zh"):
        right, wrong = [], []
        for tag, text, label in cells:
            if tag.startswith(language):
                words = look_up(text, tag)
                given = hiragana(line_reading(words, tag) or text)
                is_marked = any(word.reading_status for word in words)
                (right if re.fullmatch(label, given) else wrong).append(is_marked)
                if with_misses and not re.fullmatch(label, given):
                    print(f"  {text} → {given}")
        print(
            f"{name} {language}: {len(right)} of {len(right) + len(wrong)} right; marked are "
            f"{sum(wrong)} of the wrong lines and {sum(right)} of the right ones"
        )


def cost(languages: Sequence[str]) -> tuple[float, float, float]:
    """CPU seconds to load, MB added, and milliseconds to reconcile a line not seen before."""
    groups = [lines for tag, lines in labelled_lines().items() if tag.split("-")[0] in languages]
    process = psutil.Process()
    memory, started = process.memory_info().rss, time.process_time()
    for lines in groups:
        lines[0].when_proposed()
    loaded = time.process_time()
    rest = [line.when_proposed() for lines in groups for line in lines[1:]]
    per_line = (time.process_time() - loaded) / len(rest)
    return loaded - started, (process.memory_info().rss - memory) / 1e6, per_line * 1000


def print_costs() -> None:
    print(f"{'language':<10}{'load, s':>8}{'added RSS, MB':>15}{'reconcile, ms a line':>22}")
    for languages in (["ja"], ["zh"], ["yue"], ["ko"]):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            load, memory, per_line = fresh.submit(cost, languages).result()
        print(f"{' '.join(languages):<10}{load:>8.2f}{memory:>15.0f}{per_line:>22.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true", help="list the lines that are misread")
    arguments = parser.parse_args()
    for name in ("held-out", "later"):
        print_hard_lines(name, with_misses=False)  # Seeing their misses would be tuning on them.
    print_hard_lines("tuning", with_misses=arguments.misses)
    print()
    print_rates(with_misses=arguments.misses)
    print()
    print_costs()


if __name__ == "__main__":
    main()
