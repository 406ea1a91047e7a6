"""Convert Whisper's safetensors to CTranslate2's format, using numpy instead of torch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

_Weights = dict[str, NDArray[Any]]


def convert(source: Path, target: Path) -> None:
    """Write an int8 model, with its tokenizer, into the folder `target`."""
    shape = json.loads((source / "config.json").read_bytes())
    if shape["model_type"] != "whisper":
        raise ValueError(f"it is a {shape['model_type']} model")
    files = _weight_files(source)
    if not files:
        raise ValueError("it has no model.safetensors")
    weights = {
        name.removeprefix("model."): tensor
        for file in files
        for name, tensor in load_file(file).items()
    }
    spec = WhisperSpec(
        shape["encoder_layers"],
        shape["encoder_attention_heads"],
        shape["decoder_layers"],
        shape["decoder_attention_heads"],
    )
    _fill_encoder(spec.encoder, weights)
    _fill_decoder(spec.decoder, weights)
    generation = json.loads((source / "generation_config.json").read_bytes())
    spec.config.suppress_ids = generation.get("suppress_tokens") or []
    spec.config.suppress_ids_begin = generation.get("begin_suppress_tokens") or []
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation.get("alignment_heads")
    spec.register_vocabulary(_vocabulary(source / "tokenizer.json", shape["vocab_size"]))
    spec.validate()
    spec.optimize(quantization="int8_float32")
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")


def _weight_files(source: Path) -> list[Path]:
    whole = source / "model.safetensors"
    return [whole] if whole.exists() else sorted(source.glob("model-*.safetensors"))


def _vocabulary(tokenizer_file: Path, size: int) -> list[str]:
    ids = Tokenizer.from_file(str(tokenizer_file)).get_vocab()
    tokens = sorted(ids, key=ids.__getitem__)
    # Older tokenizers stop short of the timestamps.
    return tokens + [f"<|{step * 0.02:.2f}|>" for step in range(size - len(tokens))]


def _fill_encoder(spec: Any, weights: _Weights) -> None:
    _fill_linear(spec.conv1, weights, "encoder.conv1")
    _fill_linear(spec.conv2, weights, "encoder.conv2")
    spec.position_encodings.encodings = weights["encoder.embed_positions.weight"]
    _fill_norm(spec.layer_norm, weights, "encoder.layer_norm")
    for index, layer in enumerate(spec.layer):
        _fill_layer(layer, weights, f"encoder.layers.{index}")


def _fill_decoder(spec: Any, weights: _Weights) -> None:
    spec.embeddings.weight = spec.projection.weight = weights["decoder.embed_tokens.weight"]
    spec.position_encodings.encodings = weights["decoder.embed_positions.weight"]
    _fill_norm(spec.layer_norm, weights, "decoder.layer_norm")
    for index, layer in enumerate(spec.layer):
        _fill_layer(layer, weights, f"decoder.layers.{index}")
        cross = f"decoder.layers.{index}.encoder_attn"
        query, key_and_value, output = layer.attention.linear
        _fill_linear(query, weights, f"{cross}.q_proj")
        _fill_linear(key_and_value, weights, f"{cross}.k_proj", f"{cross}.v_proj")
        _fill_linear(output, weights, f"{cross}.out_proj")
        _fill_norm(layer.attention.layer_norm, weights, f"{cross}_layer_norm")


def _fill_layer(spec: Any, weights: _Weights, name: str) -> None:
    fused, output = spec.self_attention.linear
    _fill_linear(fused, weights, *(f"{name}.self_attn.{part}_proj" for part in "qkv"))
    _fill_linear(output, weights, f"{name}.self_attn.out_proj")
    _fill_norm(spec.self_attention.layer_norm, weights, f"{name}.self_attn_layer_norm")
    _fill_linear(spec.ffn.linear_0, weights, f"{name}.fc1")
    _fill_linear(spec.ffn.linear_1, weights, f"{name}.fc2")
    _fill_norm(spec.ffn.layer_norm, weights, f"{name}.final_layer_norm")


def _fill_linear(spec: Any, weights: _Weights, *names: str) -> None:
    """Stack the named weights into one linear layer. Key projections get a zero bias."""
    matrices = [weights.pop(f"{name}.weight") for name in names]
    spec.weight = np.concatenate(matrices)
    spec.bias = np.concatenate(
        [
            weights.get(f"{name}.bias", np.zeros(len(matrix), matrix.dtype))
            for name, matrix in zip(names, matrices, strict=True)
        ]
    )


def _fill_norm(spec: Any, weights: _Weights, name: str) -> None:
    spec.gamma = weights[f"{name}.weight"]
    spec.beta = weights[f"{name}.bias"]
