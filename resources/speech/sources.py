"""Tell a Whisper model's folder from its name on the hub, without loading anything."""

import os
import re
from pathlib import Path

from resources.errors import WorkError
from resources.system.files import resolve_path
from resources.text import printable

TINY = "openai/whisper-tiny"
_ON_THE_HUB = re.compile(r"\w[\w.-]*/[\w.-]+", re.ASCII)

# A name on the model hub, or a folder.
Source = str | Path


def source_of(
    model: str, start_folder: Path | None, setting: str = "BACKLINE_WHISPER_MODEL"
) -> Source:
    folder = resolve_path(start_folder or Path.cwd(), model)
    if os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a closed folder)
        return folder
    if _ON_THE_HUB.fullmatch(model):
        return model
    raise WorkError(
        "model_not_found",
        f"The Whisper model {printable(model)} is neither a folder nor a hub name such as {TINY}. "
        f"Check {setting}.",
    )
