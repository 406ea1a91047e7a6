"""The base of a kind's request: one model behind its flags, its form and its job's config."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, Self, get_args, get_origin

import pydantic
from pydantic_core import PydanticCustomError

from resources.errors import Refused
from resources.frozen import Frozen
from resources.system.files import resolve_path
from resources.text import printable
from resources.translation import _


@dataclass(frozen=True)
class Input:
    """One field of a request, as a flag, a form and a job's config offer it."""

    name: str
    # str, int, float, bool, Path, or tuple for several paths or choices.
    type: type
    choices: tuple[str, ...]
    default: Any
    required: bool
    label: str
    description: str
    # A form offers a folder listing for it. It picks a folder if `metavar` is DIR, or else a file.
    is_path: bool
    metavar: str | None = None
    placeholder: str = ""
    # What a form says below the field, where `description` is in a terminal's terms. "" is nothing.
    hint: str | None = None
    # A form shows the common and the required fields, and folds the others away.
    common: bool = False
    multiline: bool = False

    @property
    def form_hint(self) -> str:
        return self.description if self.hint is None else self.hint

    @property
    def form_texts(self) -> tuple[str, ...]:
        """The texts that a form shows for it, and so translates."""
        return (self.label, self.form_hint, self.placeholder)


class Request(Frozen):
    """What a person asks for. An option that is left unset keeps a known item's stored value."""

    model_config = pydantic.ConfigDict(extra="forbid")

    @classmethod
    def parse(
        cls,
        values: Mapping[str, Any],
        start_folder: Path | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Self:
        """Validate values by their public names. None means unset.

        A refusal names the field, by its label if `labels` has one.
        """
        given = {name: value for name, value in values.items() if value is not None}
        try:
            return cls.model_validate(given, context=start_folder)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            problem = _("It is empty.") if first["type"] == "missing" else first["msg"]
            problem += "" if problem.endswith((".", "。")) else "."
            for name in map(str, first["loc"][:1]):
                field = (labels or {}).get(name, name)
                problem = _("{field}: {problem}", field=field, problem=problem)
            raise Refused(problem) from None

    @classmethod
    def inputs(cls) -> list[Input]:
        """Describe each field, in the order of its declaration."""
        found = []
        for name, info in cls.model_fields.items():
            shape: Any = info.annotation
            if NoneType in get_args(shape):
                shape = get_args(shape)[0]
            is_list = get_origin(shape) is tuple
            each = get_args(shape)[0] if is_list else shape
            choices = get_args(each) if get_origin(each) is Literal else ()
            hints: Any = info.json_schema_extra or {}
            found.append(
                Input(
                    name=info.alias or name,
                    type=str if choices and not is_list else get_origin(shape) or shape,
                    choices=choices,
                    default=None if info.is_required() else info.default,
                    required=info.is_required(),
                    label=info.title or name.replace("_", " ").capitalize(),
                    description=info.description or "",
                    is_path=(get_args(each)[0] if get_origin(each) is Annotated else each) is Path,
                    **hints,
                )
            )
        return found


def field(
    description: str,
    default: Any = ...,
    *,
    label: str | None = None,
    alias: str | None = None,
    **hints: Any,
) -> Any:
    """Declare a request's field. Without a default it is required. `hints` are `Input`'s."""
    return pydantic.Field(
        default, description=description, title=label, alias=alias, json_schema_extra=hints
    )


def checked(check: Callable[[Any], Any]) -> pydantic.AfterValidator:
    """A validator from a function that returns the value to keep, or raises `Refused`."""

    def validate(value: Any) -> Any:
        try:
            return None if value in (None, "") else check(value)
        except Refused as refusal:
            raise _invalid(str(refusal)) from None

    return pydantic.AfterValidator(validate)


def _invalid(problem: str) -> PydanticCustomError:
    return PydanticCustomError("refused", "{problem}", {"problem": problem})


def _resolve(typed: Any, info: pydantic.ValidationInfo) -> Any:
    """Make a path of text. A relative one starts at the start folder."""
    if not isinstance(typed, str):
        return typed
    if not typed or "\0" in typed:
        raise _invalid(f"{typed!r} is not a path.")
    return resolve_path(info.context, typed)


def _resolve_existing(typed: Any, info: pydantic.ValidationInfo) -> Any:
    """Check text now, since its writer cannot see the folder at which a relative path starts."""
    path = _resolve(typed, info)
    if isinstance(typed, str) and not os.path.exists(path):  # noqa: PTH110 (a long name raises)
        raise _invalid(_("{path} does not exist.", path=printable(str(path))))
    return path


InputPath = Annotated[Path, pydantic.BeforeValidator(_resolve_existing)]
ONE_OR_MORE = pydantic.BeforeValidator(lambda typed: [typed] if isinstance(typed, str) else typed)
InputPaths = Annotated[tuple[InputPath, ...], ONE_OR_MORE, pydantic.Field(min_length=1)]
OptionalInputPath = Annotated[Path | None, pydantic.BeforeValidator(_resolve_existing)]
OptionalOutputPath = Annotated[Path | None, pydantic.BeforeValidator(_resolve)]
