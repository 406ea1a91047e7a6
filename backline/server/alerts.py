"""What is wrong with `backline up` itself, told to its terminal, the console and the webhook."""

import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from backline import registry
from pipelines.upkeep import notifying
from resources.errors import BacklineError
from resources.home import Home
from resources.settings import load_settings
from resources.store.damage import backup_failure


class Alerts:
    """Each problem is told once when it begins, and once when it ends.

    They are kept in memory and sent from here, since the database or the daemon may be what is
    wrong.
    """

    def __init__(self, home: Home, say: Callable[[str], None]) -> None:
        self._home = home
        self._say = say
        self._open: dict[str, str] = {}
        self._unsent: deque[notifying.Alert] = deque()

    def current(self) -> list[str]:
        """Return what the console shows. Whoever found a failed backup told the webhook."""
        return list(filter(None, (*self._open.values(), backup_failure(self._home.path))))

    def begin(self, subject: str, reason: str, message: str) -> None:
        if self._open.get(subject) != message:
            self._open[subject] = message
            self._tell(subject, reason, message)

    def end(self, subject: str, message: str) -> None:
        if self._open.pop(subject, None):
            self._tell(subject, None, message)

    def send(self) -> None:
        """Deliver what is new, and while a problem lasts, all else that the daemon would."""
        if not (self._unsent or self._open):
            return
        with suppress(BacklineError, OSError):  # The next call tries again.
            settings = load_settings()
            while self._unsent and notifying.send_alert(settings, self._unsent[0]):
                self._unsent.popleft()
            notifying.notify(Home(settings, self._home.store), registry.kinds())

    def _tell(self, subject: str, reason: str | None, message: str) -> None:
        self._unsent.append(notifying.Alert(f"up-{uuid.uuid4().hex}", subject, reason, message))
        with suppress(OSError):  # A closed pipe or a full disk must not stop `up`.
            self._say(message)
