"""What is wrong with a declaration: its place, its cause and its repair."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import BaseModel, ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from blueprints.validation.spelling import slip_of

Place = tuple[str | int, ...]
_MAX_COMPARED = 500


class Fault(NamedTuple):
    """One reason to refuse a declaration. `place` leads from it to the field at fault."""

    place: Place
    cause: str
    fix: str

    def under(self, *parents: str | int) -> "Fault":
        return self._replace(place=(*parents, *self.place))


def refusal(cause: str, fix: str) -> PydanticCustomError:
    """The exception that a field's validator raises."""
    return PydanticCustomError("fault", "{cause}. Fix: {fix}", {"fix": fix, "cause": cause})


def as_error(title: str, faults: Iterable[Fault]) -> ValidationError:
    details = [
        InitErrorDetails(type=refusal(fault.cause, fault.fix), loc=fault.place, input=None)
        for fault in faults
    ]
    return ValidationError.from_exception_data(title, details, hide_input=True)


def faults_in(error: ValidationError) -> list[Fault]:
    """The faults that an error holds, with pydantic's own put into the same form."""
    faults = []
    for detail in error.errors():
        place = tuple(part for part in detail["loc"] if part != "[key]")
        if detail["type"] == "fault":
            faults.append(Fault(place, detail["ctx"]["cause"], detail["ctx"]["fix"]))
        elif detail["type"] == "missing":
            faults.append(Fault(place, f"{place[-1]} is missing", f"set {place[-1]}"))
        else:
            found = detail["input"]
            wanted = detail["msg"].removeprefix("Input should be ").split(",")[0]
            wanted = _PLAIN_WORDS.get(detail["type"], wanted)
            if detail["type"] == "literal_error":
                wanted = detail["ctx"]["expected"]
            elif detail["type"] == "model_type" and isinstance(found, BaseModel | type):
                wanted = f"an instance of {detail['ctx']['class_name']}"
            fix = call_it(found) or _FIXES.get(detail["type"], "change the value")
            faults.append(Fault(place, f"found {described(found)}, expected {wanted}", fix))
    return faults


_PLAIN_WORDS = {
    "tuple_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping of fields",
    "string_type": "text",
    "int_parsing": "a whole number",
    "bool_parsing": "true or false",
    "too_short": "at least one entry",
    "string_too_short": "some text",
    "invalid-json-value": "plain JSON data, with no tuples or sets",
}
AS_A_LIST = "write the entries as a list, even if there is only one"
_FIXES = {
    "tuple_type": AS_A_LIST,
    "string_type": "write the value as text, in quotes",
    "too_short": "add an entry",
}


def call_it(value: object) -> str | None:
    """The repair for a class that is given in place of an instance."""
    return f"write {value.__name__}(...)" if isinstance(value, type) else None


def described(value: object) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__}"
    if isinstance(value, str):
        return quoted(value[:80])
    if value is None:
        return "nothing"
    if isinstance(value, bool | int | float):
        return str(value)
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list" if value else "an empty list"
    return f"a {type(value).__name__}"


def quoted(text: str) -> str:
    """Text in double quotes, on one line and safe to print."""
    return printable(json.dumps(text, ensure_ascii=False))


def printable(text: str) -> str:
    """Text with each character that a terminal would act on written as an escape."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def counted(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number} {noun}es" if noun.endswith("s") else f"{number} {noun}s"


def listed(names: Iterable[str], most: int = 12) -> str:
    known = list(names)
    rest = f" and {len(known) - most} more" if len(known) > most else ""
    return ", ".join(known[:most]) + rest or "none"


def nearest(word: str, choices: Iterable[str], cutoff: float | None = None) -> str | None:
    """The choice that `word` is plainly a slip for.

    With a `cutoff`, a choice that is at least that similar will do too, from 0 to 1.
    """
    known = tuple(choices)
    if (meant := slip_of(word, known)) or cutoff is None or len(known) > _MAX_COMPARED:
        return meant
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in known}
    matches = get_close_matches(word.lower()[:200], by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def choose_from(word: str, choices: Iterable[str]) -> str:
    """The repair for a word that is not among the choices."""
    known = list(choices)
    near = nearest(word, known)
    return f"write {quoted(near)}" if near else f"use one of: {listed(known, most=30)}"
