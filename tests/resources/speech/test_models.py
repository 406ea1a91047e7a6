"""Finding, converting and caching models."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import platformdirs
import psutil
import pytest

from resources.errors import WorkError
from resources.speech import listen
from resources.speech.sources import TINY
from tests.support.fakes.model_hub import ModelHub


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of converted models."""
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    return tmp_path / "cache" / "whisper"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub with no Whisper on it."""
    with ModelHub() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        yield server


@pytest.fixture(scope="module")
def original(tiny):
    """whisper-tiny as it is published."""
    from huggingface_hub import snapshot_download

    return snapshot_download(TINY, allow_patterns=["*.json", "model.safetensors"])


@pytest.fixture(scope="module")
def converted(tiny):
    (folder,) = platformdirs.user_cache_path("backline").glob("whisper/*_whisper-tiny-*/")
    return folder


def models_in(cache):
    return [each for each in cache.iterdir() if each.is_dir()]


def test_a_cached_model_needs_no_network(tiny, hub, transcriber):
    assert transcriber().name == "local:openai/whisper-tiny"
    assert hub.requests == []


def test_threads_share_the_conversion_of_a_folder(original, hub, cache, transcriber):
    with ThreadPoolExecutor() as threads:
        names = list(threads.map(lambda _: transcriber(model=original).name, range(3)))
    assert names == [f"local:{original}"] * 3
    assert len(models_in(cache)) == 1
    assert hub.requests == []


def test_tiny_in_a_ready_folder_is_used_for_the_sound_too(converted, hub, cache, transcriber):
    transcriber(model=converted)
    assert not cache.exists()


def test_another_model_gets_tinys_sound(original, converted, cache, transcriber, pcm, tmp_path):
    from safetensors.numpy import load_file, save_file

    shutil.copytree(converted, cache / converted.name)
    other = shutil.copytree(original, tmp_path / "other")
    weights = load_file(other / "model.safetensors")
    weights["model.encoder.layer_norm.bias"] += 1
    save_file(weights, other / "model.safetensors")
    audio = pcm(1)
    assert np.array_equal(transcriber(model=other).transcribe(audio, 0).sound, listen(audio))


@pytest.mark.parametrize("name", ["someone/missing", "tiny", "./no/such/folder"])
def test_an_unknown_model_is_final(hub, cache, transcriber, name):
    with pytest.raises(WorkError, match="BACKLINE_WHISPER_MODEL") as caught:
        transcriber(model=name)
    assert (caught.value.reason, caught.value.retryable) == ("model_not_found", False)


@pytest.mark.parametrize("file", ["model.safetensors", "model.bin"])
def test_a_damaged_folder_is_final(cache, transcriber, tmp_path, file):
    (tmp_path / file).write_bytes(b"not a model")
    with pytest.raises(WorkError) as caught:
        transcriber(model=tmp_path)
    assert (caught.value.reason, caught.value.retryable) == ("bad_model", False)


def test_an_unreachable_hub_is_retryable(hub, cache, transcriber, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(WorkError) as caught:
        transcriber()
    assert (caught.value.reason, caught.value.retryable) == ("download_failed", True)


def test_a_stopped_preparation_leaves_nothing(hub, cache, transcriber):
    before = set(psutil.Process().children())

    def stop_once_begun(_share):
        if cache.exists() and models_in(cache):
            raise InterruptedError

    with pytest.raises(InterruptedError):
        transcriber(stop_once_begun)
    assert models_in(cache) == []
    assert set(psutil.Process().children()) <= before
