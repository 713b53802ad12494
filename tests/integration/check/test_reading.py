"""YAML is read as the real kubectl reads it."""

import json
import os

import pytest

from clusterfit.errors import InputError
from clusterfit.inputs.documents import parse_documents
from tests.rig.tools import run

HEAD = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a, labels: {a: b}}\n"
ANCHORS = "a: &a {k: 1}\nb: &b {k: 2, j: 2}\n"
READ = [
    "keys: {y: 1, 010: 2, 1.50: 3, 0x10: 4, 1e3: 5, 'no': 6, 2026-01-02: 7, off: 8}",
    "numbers: [0X1F, 0B1, 0o7, 0440, 08, 1e3, 1e100, 1e400, +.5, 1_0, _1, -0x1f, 1., 0_8]",
    "words: [y, No, ~, Null, 24:00:00, 2026-01-02 10:00:00, =, <<, 2x4, tRUE]",
    "tags: [!!binary aGk=, !other 8, ! 8, !!float 1, !!str y, !!int '8']",
    "twice: {a: 1}\ntwice: {b: 2}",
    ANCHORS + "over: {k: 0, <<: [*a, *b]}\nunder: {<<: *a, k: 0}\nboth: {<<: *a, <<: *b}",
    ANCHORS + "quoted: {'<<': *a}",
    'slash: "\\\\/"\n--- # a comment',
]
REFUSED = [
    "a: {~: 1}",
    "a: .inf",
    "a: .nan",
    "a: !!int word",
    "a: {<<: }",
    'a: "\\/"',
    "a: 1\n--- {b: 1}",
    "a: 1\n...\n%YAML 1.1\n---\nb: 1",
]


def kubectl(text):
    command = ("kubectl", "label", "--local", "--overwrite", "-f", "-", "a=b", "-o", "json")
    return run(*command, f"--kubeconfig={os.devnull}", stdin=text, check=False)


def test_values():
    text = "".join(f"{HEAD}{body}\n---\n" for body in READ)
    printed = kubectl(text).stdout
    theirs = json.loads("[" + printed.replace("}\n{", "},{") + "]")
    assert len(theirs) == len(READ)
    assert [document.value for document in parse_documents(text, "a.yaml")] == theirs


@pytest.mark.parametrize("body", REFUSED)
def test_refusals(body):
    assert kubectl(f"{HEAD}{body}\n").returncode == 1
    with pytest.raises(InputError):
        parse_documents(f"{HEAD}{body}\n", "a.yaml")
