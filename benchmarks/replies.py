"""How often the checks on a model's replies reject a good one, and how many bad ones they catch.

    python benchmarks/replies.py [--misses]

The good replies are in data/replies.txt. The bad ones are made from them.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipelines.song_analysis.readings.reconciliation import fold
from pipelines.song_analysis.reply_checks import ReplyChecks
from pipelines.song_analysis.result import Word
from resources.llm.replies import Malformed

DATA = Path(__file__).with_name("data") / "replies.txt"
REFUSAL = "I'm sorry, but I can't translate copyrighted song lyrics."


@dataclass(frozen=True)
class Reply:
    line: str
    translation: str
    words: tuple[Word, ...]


@dataclass
class Song:
    checks: ReplyChecks
    replies: list[Reply] = field(default_factory=list)

    def problem(self, reply: Reply) -> str | None:
        others = {each.line for each in self.replies} - {reply.line}
        try:
            self.checks.check_line(reply.line, reply.translation, reply.words, other_lines=others)
        except Malformed as problem:
            return str(problem)
        return None

    def cases(self) -> Iterator[tuple[str, Reply]]:
        for index, good in enumerate(self.replies):
            yield "good", good
            yield "refusal", replace(good, translation=REFUSAL, words=())
            if fold(good.translation) != fold(good.line):
                yield "echo", replace(good, translation=good.line)
            foreign = "The wind calls" if self.checks.target[:2] in ("zh", "ja") else "风在呼唤我"
            yield "wrong script", replace(good, translation=foreign)
            if len(three := self.replies[index : index + 3]) == 3:
                merged = replace(good, translation=" ".join(each.translation for each in three))
                yield "three lines' translations", merged
                words = tuple(word for each in three for word in each.words)
                yield "three lines' translations and words", replace(merged, words=words)
            yield "another line's reply", replace(self.replies[index - 1], line=good.line)


def songs() -> list[Song]:
    found = []
    for row in DATA.read_text(encoding="utf-8").splitlines():
        if row.startswith("@"):
            found.append(Song(ReplyChecks(*row.split()[1:3])))
        elif row and not row.startswith("#"):
            line, translation, *given = row.split(" | ")
            parts = (each.partition(":") for each in (given or [line])[0].split())
            words = (Word(surface=text, pos=pos.replace("_", " ")) for text, _, pos in parts)
            found[-1].replies.append(Reply(line, translation, tuple(words)))
    return found


def main() -> None:
    total: Counter[str] = Counter()
    rejected: Counter[str] = Counter()
    for song in songs():
        for kind, reply in song.cases():
            problem = song.problem(reply)
            total[kind] += 1
            rejected[kind] += problem is not None
            if "--misses" in sys.argv and (problem is None) != (kind == "good"):
                print(f"{kind}: {reply.line} → {reply.translation} {problem or ''}")
    for kind, count in total.items():
        print(f"{kind:36} {rejected[kind]:3} of {count:3} rejected")


if __name__ == "__main__":
    main()
