"""The parts of other tools' files that are facts of a cluster. The rest is never looked at."""

import json
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from blueprints.validation.faults import Place, faults_in
from clusterfit.errors import InputError
from clusterfit.inputs.documents import line_of
from clusterfit.sources.refusals import refused


def _as_text(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


Word = Annotated[str, BeforeValidator(_as_text)]
"""Text that may have been written with no quotes, such as `true` or `8`."""
Count = Annotated[int, Field(ge=0, le=10**9)]


class Record(BaseModel):
    """A field that is null counts as left out."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}


class CamelRecord(Record):
    model_config = ConfigDict(alias_generator=to_camel, serialize_by_alias=True)


class Metadata(Record):
    name: Word


_Read = TypeVar("_Read", bound=Record)


def read(model: type[_Read], data: Any, file: str, under: Place = ()) -> _Read:
    """`under` leads to the data in a file whose lines are not known."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = [fault.under(*under) for fault in faults_in(error)[:20]]
        raise refused(faults, file, lambda place: None if under else line_of(data, place)) from None


def parse_json(text: str, file: str, fix: str) -> dict[str, Any]:
    """A program's output, which may be large. The text must start with a brace."""
    try:
        document: dict[str, Any] = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error.msg}", fix, file, error.lineno) from None
    except (RecursionError, ValueError):
        raise InputError("this JSON cannot be read", fix, file) from None
    return document
