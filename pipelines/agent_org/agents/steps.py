"""The schema of a reply from a model that has tools."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model, model_validator

from resources.frozen import Frozen


class Read(Frozen):
    tool: Literal["read"]
    path: str = "."
    start_line: int = 1


class Search(Frozen):
    tool: Literal["search"]
    pattern: str
    path: str = "."


class Edit(Frozen):
    """`new` and `content` have no default: a forgotten field must not erase code."""

    tool: Literal["edit"]
    path: str
    old: str
    new: str


class Write(Frozen):
    tool: Literal["write"]
    path: str
    content: str


class Delete(Frozen):
    tool: Literal["delete"]
    path: str


class Run(Frozen):
    tool: Literal["run"]
    command: str


Action = Annotated[Read | Search | Edit | Write | Delete | Run, Field(discriminator="tool")]


class Step(Frozen):
    note: str = ""
    actions: Annotated[tuple[Action, ...], Field(json_schema_extra={"maxItems": 20})] = ()
    answer: Any = None

    @model_validator(mode="before")
    @classmethod
    def _is_a_step(cls, value: Any) -> Any:
        """Reject an object with none of the fields, or any JSON in the model's prose would pass."""
        if isinstance(value, dict) and not value.keys() & cls.model_fields.keys():
            raise ValueError('the object must have "note", "actions" and "answer"')
        return value


@cache
def step_of(shape: type[BaseModel]) -> type[Step]:
    answer: Any = shape | None
    return create_model(f"{shape.__name__}Step", __base__=Step, answer=(answer, None))
