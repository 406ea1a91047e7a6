"""The small classifiers whose weights ship beside this file."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Network:
    """One hidden layer. The last row of each matrix is its bias."""

    hidden: Floats
    output: Floats

    def probabilities(self, rows: Floats) -> Floats:
        """Return the probability of each class for each row."""
        units = np.maximum(rows @ self.hidden[:-1] + self.hidden[-1], 0)
        return softmax(units @ self.output[:-1] + self.output[-1])


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    probabilities: Floats = odds / odds.sum(axis=1, keepdims=True)
    return probabilities


def weights_file(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.npz")


@cache
def load_network(name: str) -> Network:
    with np.load(weights_file(name)) as weights:
        return Network(weights["hidden"], weights["output"])
