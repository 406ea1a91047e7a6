"""Status messages from the server process to its parent, one JSON line each."""

from typing import Literal

from resources.frozen import Frozen


class ServerStatus(Frozen):
    """A status message. `text` is the server's address when ready, or else a message to show."""

    kind: Literal["notice", "ready", "download_failed"]
    text: str
