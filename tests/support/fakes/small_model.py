"""A real but very small chat model as a GGUF file. It shows the protocol, never the quality."""

import json
import struct
from pathlib import Path

import gguf
import numpy as np
import platformdirs
import pytest
from filelock import FileLock
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_Q8 = gguf.GGMLQuantizationType.Q8_0


def small_model():
    """The file's path. It is converted once and kept in the user's cache."""
    path = platformdirs.user_cache_path("backline-tests", ensure_exists=True) / "smollm2-q8.gguf"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            try:
                files = [Path(hf_hub_download(REPOSITORY, name)) for name in _FILES]
            except Exception as error:
                pytest.skip(f"{REPOSITORY} cannot be fetched: {error}")
            _convert(*files, to=path.with_suffix(".part"))
            path.with_suffix(".part").replace(path)
    return path


def _convert(config, tokenizer, tokenizer_config, weights, *, to):
    config = json.loads(config.read_bytes())
    writer = gguf.GGUFWriter(to, "llama")
    _add_shape(writer, config)
    _add_vocabulary(writer, config, json.loads(tokenizer.read_bytes()))
    writer.add_chat_template(json.loads(tokenizer_config.read_bytes())["chat_template"])
    _add_tensors(writer, config, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_vocabulary(writer, config, tokenizer):
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_tensors(writer, config, weights):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in _read_bfloat16(weights):
        if heads := rotated.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows, where the original pairs a head's two halves.
            tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2)
            tensor = tensor.reshape(-1, tensor.shape[-1])
        target = names.get_name(name, try_suffixes=(".weight",))
        if tensor.ndim == 1:
            writer.add_tensor(target, tensor)
        else:
            writer.add_tensor(target, gguf.quantize(tensor, _Q8), raw_dtype=_Q8)


def _read_bfloat16(safetensors):
    with safetensors.open("rb") as file:
        (size,) = struct.unpack("<Q", file.read(8))
        index = json.loads(file.read(size))
        index.pop("__metadata__", None)
        for name, entry in index.items():
            start, end = entry["data_offsets"]
            file.seek(8 + size + start)
            upper_halves = np.frombuffer(file.read(end - start), "<u2").astype(np.uint32)
            yield name, (upper_halves << 16).view(np.float32).reshape(entry["shape"])
