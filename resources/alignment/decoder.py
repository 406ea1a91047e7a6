"""Whisper's decoder in numpy, to see where in a window it looks for each token of a known text.

CTranslate2's own `align` returns one path that must hold all of the text and fill all of the
window. A song has interludes and skipped lines, so the aligner needs the attention itself.
"""

import json
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_HEAD_WIDTH = 64
# CTranslate2's type ids. The last is bfloat16, which is the upper half of a float32.
_TYPES = ("<f4", "i1", "<i2", "<i4", "<f2", "<u2")


@dataclass(frozen=True)
class Attention:
    """`weights[token, frame]` sums to 1 for each token. `log_probabilities` has one a token."""

    weights: Floats
    log_probabilities: Floats


class Decoder:
    """The decoder of the CTranslate2 model in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._stored = _read_variables(folder / "model.bin")
        self._weights: dict[str, Floats] = {}
        self._layers = sum(name.endswith("/ffn/linear_0/weight") for name in self._stored)
        heads = json.loads((folder / "config.json").read_bytes()).get("alignment_heads")
        every = range(self._stored["layer_norm/beta"].size // _HEAD_WIDTH)
        upper_half = range(self._layers // 2, self._layers)
        self.heads = heads or [(layer, head) for layer in upper_half for head in every]

    def memory(self, frames: Floats) -> list[Floats]:
        """Return each layer's keys and values for a window, which serve any number of texts."""
        return [
            self._linear(frames, f"layer_{layer}/attention/linear_1")
            for layer in range(self._layers)
        ]

    def attend(
        self, memory: Sequence[Floats], prompt: Sequence[int], tokens: Sequence[int]
    ) -> Attention:
        """Feed `tokens` after `prompt`, and return the attention that predicts each of them."""
        fed = [*prompt, *tokens[:-1]]
        embeddings = self._weight("embeddings/weight")
        x = embeddings[fed] + self._weight("position_encodings/encodings")[: len(fed)]
        future = np.triu(np.full((len(fed), len(fed)), -np.inf, np.float32), 1)
        aligned = []
        for layer, keys_and_values in enumerate(memory):
            own, cross, ffn = (f"layer_{layer}/{n}" for n in ("self_attention", "attention", "ffn"))
            query, key, value = np.split(self._normed_linear(x, own), 3, axis=1)
            x = x + self._linear(_attention(query, key, value, future)[0], f"{own}/linear_1")
            key, value = np.split(keys_and_values, 2, axis=1)
            mixed, weights = _attention(self._normed_linear(x, cross), key, value)
            aligned += [weights[head] for at, head in self.heads if at == layer]
            x = x + self._linear(mixed, f"{cross}/linear_2")
            x = x + self._linear(_gelu(self._normed_linear(x, ffn)), f"{ffn}/linear_1")
        first = len(prompt) - 1
        logits = self._norm(x[first:], "layer_norm") @ embeddings.T
        logits -= logits.max(axis=1, keepdims=True)
        chosen = logits[np.arange(len(tokens)), tokens]
        total = np.log(np.exp(logits, out=logits).sum(axis=1))
        return Attention(np.mean(aligned, axis=0)[first:], chosen - total)

    def _weight(self, name: str) -> Floats:
        if name not in self._weights:
            stored = self._stored[name]
            if stored.dtype == np.uint16:
                stored = (stored.astype(np.uint32) << 16).view(np.float32)
            weight = stored.astype(np.float32)
            if f"{name}_scale" in self._stored:
                weight /= self._stored[f"{name}_scale"].reshape(-1, 1)
            self._weights[name] = weight
        return self._weights[name]

    def _linear(self, x: Floats, name: str) -> Floats:
        return x @ self._weight(f"{name}/weight").T + self._weight(f"{name}/bias")

    def _norm(self, x: Floats, name: str) -> Floats:
        centred = x - x.mean(axis=1, keepdims=True)
        normed: Floats = centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5)
        return normed * self._weight(f"{name}/gamma") + self._weight(f"{name}/beta")

    def _normed_linear(self, x: Floats, block: str) -> Floats:
        return self._linear(self._norm(x, f"{block}/layer_norm"), f"{block}/linear_0")


def _attention(
    query: Floats, key: Floats, value: Floats, mask: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the mixed values, and the weights by head, query and key."""

    def by_head(x: Floats) -> Floats:
        return x.reshape(len(x), -1, _HEAD_WIDTH).transpose(1, 0, 2)

    weights = by_head(query * _HEAD_WIDTH**-0.5) @ by_head(key).transpose(0, 2, 1)
    if mask is not None:
        weights += mask
    weights -= weights.max(axis=2, keepdims=True)
    # The floor avoids subnormal numbers, which are many times slower to multiply.
    np.exp(np.maximum(weights, -50, out=weights), out=weights)
    weights /= weights.sum(axis=2, keepdims=True)
    return (weights @ by_head(value)).transpose(1, 0, 2).reshape(len(query), -1), weights


def _gelu(x: Floats) -> Floats:
    result: Floats = 0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x)))
    return result


def _read_variables(path: Path) -> dict[str, NDArray[Any]]:
    """Map the decoder's variables in a `model.bin`, by their names after `decoder/`."""
    variables = {}
    with path.open("rb") as file:

        def number(code: str) -> int:
            return int(struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0])

        def text() -> str:
            return file.read(number("H"))[:-1].decode()

        _version, _kind, _revision = number("I"), text(), number("I")
        for _ in range(number("I")):
            name = text()
            shape = tuple(number("I") for _ in range(number("B")))
            kind, size = _TYPES[number("B")], number("I")
            start = file.tell()
            if name.startswith("decoder/") and shape:
                variables[name.removeprefix("decoder/")] = np.memmap(path, kind, "r", start, shape)
            file.seek(start + size)
    return {name: np.asarray(mapped) for name, mapped in variables.items()}
