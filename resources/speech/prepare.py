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

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError

from resources.errors import WorkError
from resources.speech.conversion import convert
from resources.text import excerpt

_CONVERTIBLE = ["config.json", "generation_config.json", "tokenizer.json", "model.safetensors"]
_FILES = [*_CONVERTIBLE, "model-*.safetensors", "model.bin", "vocabulary.*"]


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
