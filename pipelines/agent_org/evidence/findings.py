"""What the rules have to say about a run or a change."""

from pydantic import field_validator

from resources.frozen import Frozen


class Finding(Frozen):
    code: str
    message: str
    subject: str
    """A test id, a path or a command. The same trouble has the same subject in every round."""

    @field_validator("message", "subject", mode="before")
    @classmethod
    def _as_text(cls, text: str) -> str:
        """A path in it may be in any encoding."""
        return text.encode(errors="replace").decode()


class Assessment(Frozen):
    faults: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    """Reported, but not held against the change."""
