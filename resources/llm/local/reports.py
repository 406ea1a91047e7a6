"""What the server's process tells its parent: one JSON line for each report."""

from typing import Literal

from resources.frozen import Frozen


class ServerStatus(Frozen):
    """`text` is the server's address when it is ready, and otherwise a sentence for a person."""

    kind: Literal["notice", "ready", "download_failed"]
    text: str
