"""The base of every value that is stored as JSON or crosses a boundary."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """An immutable model. Unknown fields are ignored, so an older release reads newer rows."""

    # A command uses few of them, and building them all would slow every start.
    model_config = ConfigDict(frozen=True, defer_build=True)
