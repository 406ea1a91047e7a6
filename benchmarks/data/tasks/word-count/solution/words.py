import argparse
from collections import Counter


def main(arguments):
    """Return the lines to print: each word with its count, the commonest first."""
    parser = argparse.ArgumentParser()
    parser.add_argument("text")
    parser.add_argument("--top", type=int, metavar="N")
    options = parser.parse_args(arguments)
    if options.top is not None and options.top < 0:
        parser.error("--top cannot be negative")
    counts = Counter(options.text.lower().split())
    words = sorted(counts, key=lambda word: (-counts[word], word))
    return [f"{word} {counts[word]}" for word in words[: options.top]]
