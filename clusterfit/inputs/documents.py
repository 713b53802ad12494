"""YAML and JSON as dicts and lists that remember their lines.

Documents are built here from libyaml's events. PyYAML's own composer recurses in C,
so deep nesting would end the process instead of raising.
"""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import yaml
from yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
)

from clusterfit.errors import InputError
from clusterfit.inputs.scalars import kubernetes_scalar, verbatim_scalar

MAX_DEPTH = 100
MAX_VALUES = 1_000_000
MAX_ALIASED_VALUES = 250_000
MAX_ALIASED_CHARACTERS = 32 * 2**20

_Parser = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_TYPED_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null"))
_JSON_ESCAPE = re.compile(r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_USUAL_MISTAKES = (
    (r"^```", "remove the Markdown fence"),
    (r"^\s*/[/*]", "remove the comment: JSON has none, and YAML's start with #"),
    (r"[^\S \t]", "replace the no-break space with a plain one"),
    (r"^ *\t", "indent with spaces, not tabs"),
)
_NEXT_JSON_OBJECT = re.compile(r"(\}\s*\n)\{")


class Map(dict[str, Any]):
    """A mapping. `line` is where it is introduced, and `lines` has the line of each key."""

    __slots__ = ("line", "lines")

    def __init__(self, line: int = 1) -> None:
        self.line = line
        self.lines: dict[str, int] = {}

    def line_of(self, key: str) -> int:
        """The key's line, or the mapping's own when the key is missing."""
        return self.lines.get(key, self.line)


class Seq(list[Any]):
    """A list. `line` is where it is introduced, and `lines` has the line of each item."""

    __slots__ = ("line", "lines")

    def __init__(self, line: int = 1) -> None:
        self.line = line
        self.lines: list[int] = []


class Block(str):
    """A literal block (`|`). Its lines are the file's own, from `line` on."""

    line: int


class Duplicate(NamedTuple):
    """A key given twice in one mapping. The later value is the one kept."""

    key: str
    line: int
    first_line: int


class Document(NamedTuple):
    value: Any
    line: int
    duplicates: tuple[Duplicate, ...] = ()


def parse_documents(text: str, file: str) -> list[Document]:
    """Every document that is not empty, with scalars typed as Kubernetes types them."""
    return _parse(text, file, verbatim=False)


def parse_verbatim(text: str, file: str) -> Any:
    """The file's one document, with every scalar but null left as the text that was written."""
    documents = _parse(text, file, verbatim=True)
    if not documents:
        raise InputError("the file is empty", "write its fields, or name another file", file)
    if len(documents) > 1:
        cause = f"the file holds {len(documents)} documents, where one is expected"
        raise InputError(cause, "give each a file of its own", file, documents[1].line)
    for key, line, first_line in documents[0].duplicates:
        cause = f'"{key}" is given twice, on lines {first_line} and {line}'
        raise InputError(cause, "remove one of them", file, line)
    return documents[0].value


def line_of(document: Any, path: Iterable[str | int]) -> int:
    """The line of the value at `path`, or of its nearest parent that exists."""
    line: int = getattr(document, "line", 1)
    for step in path:
        if isinstance(document, Map) and isinstance(step, str) and step in document:
            line, document = document.line_of(step), document[step]
        elif isinstance(document, Seq) and isinstance(step, int) and 0 <= step < len(document):
            line, document = document.lines[step], document[step]
        else:
            break
    return line


def _parse(text: str, file: str, *, verbatim: bool) -> list[Document]:
    if text.lstrip().startswith(("{", "[")):
        text = _json_as_yaml(text)
    try:
        return _Builder(text, file, verbatim).documents()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, file) from None
    except UnicodeDecodeError:
        cause = "a %-escape in a YAML tag is not valid UTF-8"
        raise InputError(cause, "quote the value that starts with !", file) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        cause = f"YAML does not allow the character U+{error.character:04X}"
        raise InputError(cause, "remove it", file, line) from None


def _json_as_yaml(text: str) -> str:
    """Mend what JSON allows and libyaml does not: surrogate pairs, and objects in a row."""
    text = _JSON_ESCAPE.sub(
        lambda found: found[0] if found[0] == "\\\\" else json.loads(f'"{found[0]}"'), text
    )
    return _NEXT_JSON_OBJECT.sub(r"\1--- {", text)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, file: str) -> InputError:
    lines = text.rstrip("\n").split("\n")
    mark = error.problem_mark
    if error.context_mark and (mark is None or mark.line >= len(lines)):
        mark = error.context_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    # libyaml looks ahead, and some releases then meet a limit of their own before ours.
    if "nesting depth" in str(error.problem):
        return _too_deep(file, index + 1)
    cause = f"this is not valid YAML or JSON: {error.problem}"
    if error.context and error.context_mark:
        cause += f", {error.context} from line {error.context_mark.line + 1}"
    return InputError(cause, _syntax_repair(lines[max(index - 1, 0) : index + 1]), file, index + 1)


def _syntax_repair(lines: list[str]) -> str:
    """The parser often stops one line after the mistake, so this is given both."""
    repairs = (
        fix for pattern, fix in _USUAL_MISTAKES if any(re.search(pattern, each) for each in lines)
    )
    return next(repairs, "check the indentation, quotes and brackets here")


def _too_deep(file: str, line: int) -> InputError:
    cause = f"values are nested deeper than the limit of {MAX_DEPTH} levels"
    return InputError(cause, "flatten the document", file, line)


class _Anchored(NamedTuple):
    value: Any
    values: int
    characters: int
    depth: int


class _Builder:
    """Builds documents from events, counting what each alias would expand to."""

    def __init__(self, text: str, file: str, verbatim: bool) -> None:
        self._next = _Parser(text).get_event
        self._file = file
        self._plain = verbatim_scalar if verbatim else kubernetes_scalar
        self._anchors: dict[str, _Anchored] = {}
        self._duplicates: list[Duplicate] = []
        self._values = self._aliased = self._characters = self._deepest = 0

    def documents(self) -> list[Document]:
        documents = []
        while (event := self._next()) is not None:
            if type(event) is DocumentStartEvent:
                self._anchors, self._duplicates = {}, []
                first = self._next()
                line = first.start_mark.line + 1
                if (value := self._value(first, line, 0)) is not None:
                    documents.append(Document(value, line, tuple(self._duplicates)))
        return documents

    def _value(self, event: Any, line: int, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            cause = f"the file passes the limit of {MAX_VALUES:,} values"
            raise InputError(cause, "split it into smaller files", self._file, line)
        if event.anchor is None:
            return (
                self._scalar(event)
                if type(event) is ScalarEvent
                else self._node(event, line, depth)
            )
        if type(event) is AliasEvent:
            return self._alias(str(event.anchor), line, depth)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = depth
        value = self._node(event, line, depth)
        self._anchors[event.anchor] = _Anchored(
            value, self._values - values + 1, self._characters - characters, self._deepest - depth
        )
        self._deepest = max(deepest, self._deepest)
        return value

    def _node(self, event: Any, line: int, depth: int) -> Any:
        if type(event) is ScalarEvent:
            return self._scalar(event)
        if depth >= self._deepest:
            self._reach(depth + 1, line)
        if type(event) is MappingStartEvent:
            return self._mapping(line, depth + 1)
        return self._sequence(line, depth + 1)

    def _scalar(self, event: Any) -> Any:
        self._characters += len(event.value)
        if event.tag in _TYPED_TAGS if event.tag else not event.style:
            return self._plain(event.value)
        if event.style != "|":
            return event.value
        block = Block(event.value)
        block.line = event.start_mark.line + 2
        return block

    def _sequence(self, line: int, depth: int) -> Seq:
        items = Seq(line)
        while type(event := self._next()) is not SequenceEndEvent:
            item_line = event.start_mark.line + 1
            items.append(self._value(event, item_line, depth))
            items.lines.append(item_line)
        return items

    def _mapping(self, line: int, depth: int) -> Map:
        mapping = Map(line)
        merged: list[Map] = []
        while type(event := self._next()) is not MappingEndEvent:
            key_line = event.start_mark.line + 1
            usual = type(event) is ScalarEvent and event.anchor is None
            key = event.value if usual else self._key(event, key_line, depth)
            value = self._value(self._next(), key_line, depth)
            if key == "<<" and event.implicit[0]:
                merged += self._merged(value, key_line)
                continue
            if key in mapping:
                self._duplicates.append(Duplicate(key, key_line, mapping.lines[key]))
            mapping[key] = value
            mapping.lines[key] = key_line
        for other in merged:
            for key in [key for key in other if key not in mapping]:
                mapping[key], mapping.lines[key] = other[key], other.lines[key]
        return mapping

    def _key(self, event: Any, line: int, depth: int) -> str:
        if type(event) is ScalarEvent:
            self._value(event, line, depth)
            key: str = event.value
            return key
        aliased = self._value(event, line, depth) if type(event) is AliasEvent else None
        if isinstance(aliased, str) and aliased != "<<":
            return aliased
        cause = "a key here is a list or a mapping, where text is expected"
        raise InputError(cause, "quote a value that starts with { or [", self._file, line)

    def _merged(self, value: Any, line: int) -> list[Map]:
        others = value if isinstance(value, Seq) else [value]
        if not all(isinstance(other, Map) for other in others):
            cause = "<< merges something that is not a mapping"
            raise InputError(cause, "give it the alias of a mapping", self._file, line)
        return list(others)

    def _alias(self, name: str, line: int, depth: int) -> Any:
        if name not in self._anchors:
            cause = f"the alias *{name} has no finished anchor &{name} before it in this document"
            raise InputError(cause, "define the anchor first, or quote the text", self._file, line)
        anchored = self._anchors[name]
        self._values += anchored.values
        self._characters += anchored.characters
        self._aliased += anchored.values
        if self._aliased > MAX_ALIASED_VALUES or self._characters > MAX_ALIASED_CHARACTERS:
            cause = (
                f"aliases expand past the limit of {MAX_ALIASED_VALUES:,} values "
                f"or {MAX_ALIASED_CHARACTERS // 2**20} MiB of text"
            )
            raise InputError(cause, "nest fewer aliases", self._file, line)
        self._reach(depth + anchored.depth, line)
        return anchored.value

    def _reach(self, depth: int, line: int) -> None:
        if depth > self._deepest:
            self._deepest = depth
            if depth > MAX_DEPTH:
                raise _too_deep(self._file, line)
