"""The base of every value that is stored as JSON or crosses a boundary."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """An immutable model. Unknown fields are ignored, so an older release reads newer rows."""

    model_config = ConfigDict(frozen=True)
