"""A subprocess that fetches and converts a model: `hub NAME TARGET` or `folder PATH TARGET`.

As a subprocess it can be stopped in mid-download, and its memory is freed when it ends. It reports
a failure on standard output, as JSON.
"""

import errno
import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from resources.errors import WorkError
from resources.text import excerpt

_Weights = dict[str, NDArray[Any]]

_CONVERTIBLE = ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
_FILES = [*_CONVERTIBLE, "model-*.safetensors", "model.bin", "vocabulary.*"]


def convert(source: Path, target: Path) -> None:
    """Write an int8 CTranslate2 model and its tokenizer to `target`, with numpy and not torch."""
    shape = json.loads((source / "config.json").read_bytes())
    if shape["model_type"] != "whisper":
        raise ValueError(f"it is a {shape['model_type']} model")
    whole = source / "model.safetensors"
    files = [whole] if whole.exists() else sorted(source.glob("model-*.safetensors"))
    if not files:
        raise ValueError("it has no model.safetensors")
    weights = {
        name.removeprefix("model."): tensor
        for file in files
        for name, tensor in load_file(file).items()
    }
    encoder = shape["encoder_layers"], shape["encoder_attention_heads"]
    decoder = shape["decoder_layers"], shape["decoder_attention_heads"]
    spec = WhisperSpec(*encoder, *decoder)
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
    zeros = (np.zeros(len(matrix), matrix.dtype) for matrix in matrices)
    biases = [weights.get(f"{name}.bias", zero) for name, zero in zip(names, zeros, strict=True)]
    spec.bias = np.concatenate(biases)


def _fill_norm(spec: Any, weights: _Weights, name: str) -> None:
    spec.gamma = weights[f"{name}.weight"]
    spec.beta = weights[f"{name}.bias"]


def main(kind: str, source: str, target: str) -> None:
    download = Path(target) / "download"
    try:
        if kind == "folder":
            _convert(Path(source), Path(target), source)
        elif cached := _in_hub_cache(source):
            _convert(cached, Path(target), source)
        else:
            _install(_download(source, download), Path(target), source)
            shutil.rmtree(download)
    except WorkError as error:
        failure = {"reason": error.reason, "message": str(error), "retryable": error.retryable}
        print(json.dumps(failure))
        sys.exit(1)


def _in_hub_cache(name: str) -> Path | None:
    """Return a complete copy in the Hugging Face cache, if there is one."""
    with suppress(OSError, HFValidationError):
        folder = Path(snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
        if all((folder / file).exists() for file in _CONVERTIBLE):
            return folder
    return None


def _download(name: str, folder: Path) -> Path:
    """Download into `folder`. The hub's cache would keep the large originals and partial files."""
    try:
        return Path(snapshot_download(name, allow_patterns=_FILES, local_dir=folder))
    except Exception as error:  # The hub's client lets those of its transports through.
        _refuse_full_disk(error, name)
        cause = error.__cause__ or error
        response = getattr(error, "response", getattr(cause, "response", None))
        status = getattr(response, "status_code", None)
        if status in (401, 403, 404) or isinstance(error, HFValidationError):
            raise WorkError(
                "model_not_found",
                f"The Whisper model {name} is neither a folder nor open to you on the model hub. "
                "Check BACKLINE_WHISPER_MODEL.",
            ) from None
        message = f"The Whisper model {name} could not be downloaded: {_describe(cause)}"
        raise WorkError("download_failed", message, retryable=True) from None


def _install(folder: Path, target: Path, name: str) -> None:
    if (folder / "model.bin").exists():
        for file in folder.glob("[!.]*"):
            file.rename(target / file.name)
    else:
        _convert(folder, target, name)


def _convert(folder: Path, target: Path, name: str) -> None:
    try:
        convert(folder, target)
    except Exception as error:  # The readers of weights and tokenizers raise bare exceptions.
        _refuse_full_disk(error, name)
        message = f"{name} is not a whole Whisper model in safetensors form: {_describe(error)}"
        raise WorkError("bad_model", message) from None


def _refuse_full_disk(error: Exception, name: str) -> None:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise WorkError("disk_full", f"The disk has no room for the Whisper model {name}.")


def _describe(error: BaseException) -> str:
    return excerpt(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
