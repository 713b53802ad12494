import codecs

import pytest

from clusterfit.errors import InputError
from clusterfit.inputs.text import MAX_FILE_BYTES, read_text

TEXT = "name: café\nnodes: 2\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        TEXT.replace("\n", "\r").encode(),
        b"".join(line.encode("utf-8-sig") for line in TEXT.splitlines(keepends=True)),
    ],
)
def test_every_way_of_saving_reads_the_same(tmp_path, data):
    (tmp_path / "a").write_bytes(data)
    assert read_text(tmp_path / "a") == TEXT


@pytest.mark.parametrize(
    ("data", "cause", "line"),
    [
        (b"a: 1\nb: caf\xe9\n", "0xe9 is not valid UTF-8", 2),
        (b"a: 1\n\n\0\0\0", "binary data", 3),
        (TEXT.encode("utf-16")[:-1], "not valid UTF-16", 2),
    ],
)
def test_bytes_that_are_not_text_are_refused_at_their_line(tmp_path, data, cause, line):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(InputError, match=cause) as refusal:
        read_text(tmp_path / "a")
    assert refusal.value.line == line


def test_an_endless_file_is_refused_at_the_limit():
    with pytest.raises(InputError, match=f"limit of {MAX_FILE_BYTES // 2**20} MiB"):
        read_text("/dev/zero")


@pytest.mark.parametrize(
    ("name", "cause"), [("gone", "no such file"), (".", "folder"), ("x" * 5000, "cannot be read")]
)
def test_a_path_that_is_no_file_is_refused(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path / name)
