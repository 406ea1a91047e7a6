import argparse
from collections import Counter


def main(arguments):
    """Return the lines to print: each word with its count, the commonest first."""
    parser = argparse.ArgumentParser()
    parser.add_argument("text")
    options = parser.parse_args(arguments)
    counts = Counter(options.text.lower().split())
    return [f"{word} {count}" for word, count in counts.most_common()]
