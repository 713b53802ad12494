"""Bytes to text and back, whichever editor or shell saved them."""

import codecs
import json
import os
import sys

from clusterfit.errors import InputError

MAX_FILE_BYTES = 16 * 2**20
STDIN = "-"
STDIN_NAME = "<stdin>"

_FIRST_READ_BYTES = 2**16


def display_name(path: str | os.PathLike[str]) -> str:
    """What messages call the file."""
    name = os.fspath(path)
    return STDIN_NAME if name == STDIN else name


def read_text(path: str | os.PathLike[str], *, limit: int = MAX_FILE_BYTES) -> str:
    """The text of a file, or of standard input for `-`, with every line ending in a line feed."""
    text = decode(read_bytes(path, limit=limit), display_name(path))
    # Joining files leaves a byte order mark at the start of each.
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def read_bytes(path: str | os.PathLike[str], *, limit: int = MAX_FILE_BYTES) -> bytes:
    data = read_start(path, limit + 1)
    if len(data) > limit:
        cause = f"the file is larger than the limit of {limit // 2**20} MiB"
        raise InputError(cause, "split it into smaller files", display_name(path))
    return data


def read_start(path: str | os.PathLike[str], size: int) -> bytes:
    """At most the first `size` bytes."""
    name = display_name(path)
    try:
        if os.fspath(path) == STDIN:
            return sys.stdin.buffer.read(size) if sys.stdin else b""
        with open(path, "rb") as file:  # noqa: PTH123 (a Path for each of many files is slow)
            # Asking for the limit at once would reserve that much memory for every file.
            start = file.read(min(size, _FIRST_READ_BYTES))
            return start if len(start) < _FIRST_READ_BYTES else start + file.read(size - len(start))
    except FileNotFoundError:
        raise InputError("there is no such file", "check the path", name) from None
    except IsADirectoryError:
        raise InputError("this is a folder", "name a file inside it", name) from None
    except OSError as error:
        cause = f"the file cannot be read: {error.strerror}"
        raise InputError(cause, "check the path and its permissions", name) from None


def decode(data: bytes, name: str, *, errors: str = "strict") -> str:
    """The text with its own line ends, and without a byte order mark."""
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding, errors)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        shown = encoding.removesuffix("-sig").upper()
        cause = f"byte 0x{error.object[error.start]:02x} is not valid {shown}"
        raise InputError(cause, "save the file as UTF-8", name, line) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError("the file holds binary data", "save it as UTF-8 text", name, line)
    return text


def encode_like(original: bytes, text: str) -> bytes:
    """The text in the encoding of `original`, with its byte order mark if it has one."""
    encoding = json.detect_encoding(original)
    if original.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return f"\ufeff{text}".encode(f"{encoding}-be")
    return text.encode(encoding, "surrogateescape")
