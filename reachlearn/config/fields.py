"""The kinds of value that config entries hold, and the base of every section."""

import math
import re
from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from reachlearn.errors import InputError, suggest
from reachlearn.expressions import RESERVED, constant

CALLABLE = "<callable>"  # stands in a stored config for a function that was passed in


def _extended(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError("a number is needed here")
    try:
        result = float(value)
    except OverflowError:
        result = math.inf
    except ValueError:
        result = constant(re.sub(r"\.(inf|Inf|INF)$", "inf", str(value)))
    if math.isnan(result):
        raise InputError(f"'{value}' is not a number")
    return result


def _finite(value: Any) -> float:
    result = _extended(value)
    if math.isinf(result):
        raise InputError("a finite number is needed here")
    return result


def _whole(value: Any) -> int:
    if type(value) is int or (isinstance(value, str) and value.isdecimal() and len(value) < 100):
        return int(value)
    result = _finite(value)
    if abs(result - round(result)) > 1e-9:
        raise InputError(f"a whole number is needed here, not {value}")
    return round(result)


def _pair(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InputError("a range is written [low, high]")
    return value


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise InputError(f"the bounds are reversed; write [{bounds[1]:g}, {bounds[0]:g}]")
    return bounds


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError("an expression is needed here" + ("; put it in quotes" if value else ""))
    return str(value)


def _name(value: Any) -> str:
    if not isinstance(value, str) or not value.isidentifier():
        raise InputError(f"'{value}' is not a name; use letters, digits and '_', and start with a letter")
    if value in RESERVED:
        raise InputError(f"'{value}' has a meaning of its own in expressions; choose another name")
    return value


def _code(value: Any) -> Any:
    if callable(value) or value == CALLABLE or (isinstance(value, str) and value.rpartition(":")[0].endswith(".py")):
        return value
    raise InputError("a function is written file.py:function")


def listed(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def either(pick: Callable[[Any], Any], schema: Any) -> Any:
    """A field whose form depends on the value: `pick` gives the type to read it as. `schema` is for editors."""

    def read(value: Any) -> Any:
        from pydantic import TypeAdapter

        kind = pick(value)
        return (
            kind.model_validate(value) if hasattr(kind, "model_validate") else TypeAdapter(kind).validate_python(value)
        )

    return PlainValidator(read, json_schema_input_type=schema)


_NUMERIC = WithJsonSchema({"type": ["number", "string"]})
Number = Annotated[float, BeforeValidator(_finite), _NUMERIC]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_finite), _NUMERIC]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_finite), _NUMERIC]
Fraction = Annotated[float, Field(gt=0, lt=1), BeforeValidator(_finite), _NUMERIC]
Whole = Annotated[int, Field(ge=0), BeforeValidator(_whole), _NUMERIC]
Count = Annotated[int, Field(ge=1), BeforeValidator(_whole), _NUMERIC]
Range = Annotated[tuple[Number, Number], BeforeValidator(_pair), AfterValidator(_ordered)]
_Extended = Annotated[float, BeforeValidator(_extended), WithJsonSchema({"type": ["number", "string", "null"]})]


def _open_ended(value: Any) -> Any:
    low, high = (None, None) if value is None else _pair(value)
    return (-math.inf if low is None else low, math.inf if high is None else high)


Bounds = Annotated[
    tuple[_Extended, _Extended],
    BeforeValidator(_open_ended, json_schema_input_type=tuple[_Extended, _Extended] | None),
    AfterValidator(_ordered),
]
Text = Annotated[str, BeforeValidator(_text), _NUMERIC]
Texts = Annotated[list[Text], BeforeValidator(listed, json_schema_input_type=list[Text] | Text | None)]
Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[list[Name], BeforeValidator(listed, json_schema_input_type=list[str] | str)]
Code = Annotated[Any, PlainValidator(_code, json_schema_input_type=str)]
Numbers = Annotated[list[Number], BeforeValidator(listed, json_schema_input_type=list[Number] | Number)]


class Options(BaseModel):
    """A config section. Components subclass it to declare their own options."""

    model_config = ConfigDict(extra="forbid", defer_build=True, use_attribute_docstrings=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if isinstance(data, cls):
            return data
        data = cls.expand(data)
        keys = cls.keys()
        if not isinstance(data, dict):
            raise InputError(f"a mapping is needed here, with keys such as: {', '.join(keys[:6])}")
        for key in data:
            if key not in keys and cls.model_config["extra"] == "forbid":
                raise InputError(f"unknown key '{key}'. {suggest(key, keys) if keys else 'It has no options.'}", (key,))
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def expand(cls, data: Any) -> Any:
        """Turn a section's short forms into its mapping."""
        return data

    @classmethod
    def read(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as errors:
            raise _first_error(errors) from None


def _first_error(errors: ValidationError) -> InputError:
    error = errors.errors()[0]
    path, context = tuple(error["loc"]), error.get("ctx", {})
    if isinstance(cause := context.get("error"), InputError):
        return InputError(str(cause), (*path, *cause.path) or ("",))
    if error["type"] == "missing":
        return InputError(f"'{path[-1]}' is missing", path)
    if error["type"] in ("less_than_equal", "too_long"):
        return InputError(f"this is past the limit of {context.get('le', context.get('max_length')):,}", path)
    if error["type"] == "literal_error":
        valid = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return InputError(f"'{error['input']}' is not allowed here. {suggest(error['input'], valid)}", path)
    message = error["msg"].replace("Input should", "this should").replace("a valid dictionary", "a mapping")
    return InputError(message, path)


class Choice(Options):
    """A component's name, with options that the component itself declares."""

    model_config = ConfigDict(extra="allow")
    name: str

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}
