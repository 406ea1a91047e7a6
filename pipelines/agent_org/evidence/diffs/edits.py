"""One changed file, as the rules on a diff see it."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from pipelines.agent_org.evidence.findings import Finding
from resources.text import printable


@dataclass(frozen=True)
class Edit:
    path: str
    before: bytes | None
    after: bytes | None

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix

    @property
    def old(self) -> str:
        return _text(self.before)

    @property
    def new(self) -> str:
        return _text(self.after)

    def finding(self, code: str, says: str, test: str = "") -> Finding:
        subject = printable(f"{self.path}::{test}" if test else self.path)
        return Finding(code=code, message=f"{subject} {printable(says)}", subject=subject)

    def altered(self, test: str = "", *, deleted: bool = False) -> Finding:
        how = "deleted" if deleted or self.after is None else "changed"
        says = f"was {how}, which the plan does not declare. Restore it; add tests in a new file."
        return self.finding(f"test_{how}", says, test)


def _text(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig", errors="backslashreplace").replace("\r\n", "\n")
