"""Bytes to text, whichever editor or shell saved them."""

import codecs
import os
import sys

from clusterfit.errors import InputError

MAX_FILE_BYTES = 16 * 2**20
_USUAL_BYTES = 2**16
STDIN = "-"
STDIN_NAME = "<stdin>"

# UTF-32's little-endian mark begins with UTF-16's, so it has to come first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def display_name(path: str | os.PathLike[str]) -> str:
    """What messages call the file."""
    name = os.fspath(path)
    return STDIN_NAME if name == STDIN else name


def read_text(path: str | os.PathLike[str], *, keep_line_ends: bool = False) -> str:
    """The text of a file, or of standard input for `-`, with every line ending in a line feed."""
    name = display_name(path)
    text = _decode(_read_bytes(os.fspath(path), name), name)
    return text if keep_line_ends else with_line_feeds(text)


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _read_bytes(path: str, name: str) -> bytes:
    try:
        data = _read_at_most(path, MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise InputError("there is no such file", "check the path", name) from None
    except IsADirectoryError:
        raise InputError("this is a folder", "name a file inside it", name) from None
    except OSError as error:
        cause = f"the file cannot be read: {error.strerror}"
        raise InputError(cause, "check the path and its permissions", name) from None
    if len(data) > MAX_FILE_BYTES:
        cause = f"the file is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB"
        raise InputError(cause, "split it into smaller files", name)
    return data


def _read_at_most(path: str, size: int) -> bytes:
    if path == STDIN:
        return sys.stdin.buffer.read(size) if sys.stdin else b""
    with open(path, "rb") as file:  # noqa: PTH123 (a Path for each of many files is slow)
        # Asking for the limit at once would reserve that much memory for every file.
        start = file.read(_USUAL_BYTES)
        return start if len(start) < _USUAL_BYTES else start + file.read(size - len(start))


def _decode(data: bytes, name: str) -> str:
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        cause = f"byte 0x{data[error.start]:02x} is not valid {encoding.upper()}"
        raise InputError(cause, "save the file as UTF-8", name, line) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError("the file holds binary data", "save it as UTF-8 text", name, line)
    # Joining files leaves a byte order mark at the start of each.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    match [byte == 0 for byte in data[:4]]:
        case [False, True, False, True]:
            return "utf-16-le"
        case [True, False, True, False]:
            return "utf-16-be"
    return "utf-8"
