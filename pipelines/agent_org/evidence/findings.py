"""What the rules have to say about a run or a change."""

from resources.frozen import Frozen


class Finding(Frozen):
    code: str
    message: str
    subject: str
    """A test id, a path or a command. The same trouble has the same subject in every round."""


class Assessment(Frozen):
    faults: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    """Reported, but not held against the change."""
