"""Fitting a `Network` to labelled rows, by Adam with dropout."""

import numpy as np
from numpy.typing import NDArray

from pipelines.stream_clips.detection.network import Floats, Network, softmax

BATCH = 128
LEARNING_RATE = 2e-3


def train(
    rows: Floats, labels: NDArray[np.int64], *, units: int, steps: int, dropout: float, decay: float
) -> Network:
    """Rows with a negative label are left out."""
    rng = np.random.default_rng(0)
    rows, labels = rows[labels >= 0], labels[labels >= 0]
    centre, spread = rows.mean(axis=0), rows.std(axis=0) + 1e-6
    rows, wanted = (rows - centre) / spread, np.eye(labels.max() + 1, dtype=np.float32)[labels]
    shapes = ((rows.shape[1] + 1, units), (units + 1, wanted.shape[1]))
    layers = [rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in shapes]
    momenta, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step in range(1, steps + 1):
        batch = rng.integers(len(rows), size=BATCH)
        kept = rng.random((BATCH, rows.shape[1]), np.float32) >= dropout
        slopes = _slopes(Network(*layers), rows[batch] * kept / (1 - dropout), wanted[batch])
        for layer, slope, momentum, square in zip(layers, slopes, momenta, squares, strict=True):
            slope[:-1] += decay * layer[:-1]
            momentum += 0.1 * (slope - momentum)
            square += max(0.001, 1 / step) * (slope**2 - square)
            layer -= LEARNING_RATE * (1 - step / steps) * momentum / (np.sqrt(square) + 1e-8)
    hidden, output = layers
    # Fold the scaling into the first layer, so that the network takes raw rows.
    hidden[:-1] /= spread[:, None]
    hidden[-1] -= centre @ hidden[:-1]
    return Network(hidden, output)


def _slopes(network: Network, rows: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """The gradient of the cross entropy for each layer."""
    ones = np.ones((len(rows), 1), np.float32)
    inputs = np.hstack([rows, ones])
    units = np.hstack([np.maximum(inputs @ network.hidden, 0), ones])
    error = (softmax(units @ network.output) - wanted) / len(rows)
    return inputs.T @ (error @ network.output.T * (units > 0))[:, :-1], units.T @ error
