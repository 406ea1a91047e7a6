"""Parse and validate a local model's name, `local:SOURCE`, which locates its weights.

Items store the name, so it must identify the model and be enough for a later process.
"""

import os
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from resources.errors import MissingExtra, Refused
from resources.frozen import Frozen
from resources.text import printable

DEFAULT_SOURCE = "unsloth/Qwen3.5-4B-GGUF:Qwen3.5-4B-Q4_K_M.gguf"
_ON_THE_HUB = re.compile(r"(\w[\w.-]*/[\w.-]+):(.+\.gguf)", re.IGNORECASE)
_FORMS = "Give the path of a GGUF file, or a hub name such as owner/repository:file.gguf."


class HubFile(NamedTuple):
    repository: str
    file: str


def is_local(model: str) -> bool:
    return model.partition(":")[0] == "local"


def full_name(model: str, configured: str | None = None) -> str:
    """Expand `local` or `local:SOURCE` to the full name, or refuse a model that cannot run."""
    if not (find_spec("xllamacpp") and find_spec("huggingface_hub")):
        raise MissingExtra("A local model", "local")
    name = f"local:{model.partition(':')[2] or configured or DEFAULT_SOURCE}"
    if printable(name) != name:
        raise Refused(f"{printable(name)}: the name is not valid text. Rename the file.")
    weights = weights_of(name)
    if isinstance(weights, HubFile):
        return name
    _require_gguf(weights)
    # The name is printed in exports, which people pass on: keep their user name out of it.
    if weights.is_relative_to(Path.home()):
        weights = "~" / weights.relative_to(Path.home())
    return f"local:{weights}"


def weights_of(name: str) -> HubFile | Path:
    source = name.partition(":")[2]
    if match := _ON_THE_HUB.fullmatch(source):
        return HubFile(*match.groups())
    # Links stay unresolved: llama.cpp finds the parts of a split model by the first one's name.
    return Path(os.path.abspath(os.path.expanduser(source)))  # noqa: PTH100, PTH111


def _require_gguf(path: Path) -> None:
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a closed folder)
        raise Refused(f"The local model {path} is not a file. {_FORMS}")
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise Refused(f"The local model {path} cannot be read: {error.strerror}.") from None
    if magic != b"GGUF":
        raise Refused(f"The local model {path} is not a GGUF file. {_FORMS}")


class ServerStatus(Frozen):
    """A status message. `text` is the server's address when ready, or else a message to show."""

    kind: Literal["notice", "ready", "download_failed"]
    text: str
