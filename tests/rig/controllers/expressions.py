"""Works out text in synthesized Terraform, as far as that can be done before an apply."""

import json
import re

UNKNOWN = "known-after-apply"
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[\w.+-]+|\S')
_FUNCTIONS = {
    "jsonencode": json.dumps,
    "join": lambda separator, parts: separator.join(map(str, parts)),
}
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


def evaluate(text):
    """The value of an attribute. Whatever refers to another block becomes UNKNOWN."""
    if not text.startswith("${"):
        return _unescaped(text)
    return _value(_TOKEN.findall(text[2:-1].replace('${""}', "")))


def _unescaped(text):
    return text.replace("$${", "${").replace("%%{", "%{")


def _value(tokens):
    first, inside = tokens[0], tokens[1:-1]
    if first == "[" and _is_one_group(tokens) and inside[:1] != ["for"]:
        return [_value(item) for item in _split(inside, ",")]
    if first == "{" and _is_one_group(tokens) and inside[:1] != ["for"]:
        return {_value(pair[:1]): _value(pair[2:]) for pair in _split(inside, ",")}
    if first in _FUNCTIONS and _is_one_group(tokens[1:]):
        return _FUNCTIONS[first](*map(_value, _split(tokens[2:-1], ",")))
    try:
        literal = json.loads(" ".join(tokens))
    except ValueError:
        return UNKNOWN
    return _unescaped(literal) if isinstance(literal, str) else literal


def _depths(tokens):
    depth = 0
    for token in tokens:
        depth += (token in _OPENING) - (token in _CLOSING)
        yield depth


def _is_one_group(tokens):
    return list(_depths(tokens)).count(0) == 1


def _split(tokens, separator):
    parts = [[]]
    for token, depth in zip(tokens, _depths(tokens), strict=True):
        if token == separator and depth == 0:
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]
