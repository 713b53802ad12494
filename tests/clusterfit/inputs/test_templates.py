from string import Template

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterfit.errors import InputError
from clusterfit.inputs.rewriting import Rewritten
from clusterfit.inputs.templates import field_variables, fill, without_braces


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("$A ${A} x${A}x", "1 1 x1x"),
        ("$AB ${AB} $(A) $a $ ${", "$AB ${AB} $(A) $a $ ${"),
        ("${A:-2} ${C:-2} ${A%x}", "1 ${C:-2} ${A%x}"),
        ("$B", r"$A\1"),
    ],
)
def test_only_the_given_names_are_filled_and_only_once(text, filled):
    assert fill(Rewritten(text), {"A": "1", "B": r"$A\1"}, "a.yaml").text == filled


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(["$A", "${A}", "$B", "${", "}", "A", "_", " ", "\n", "é", "$("])))
def test_filling_agrees_with_the_standard_library(pieces):
    text = "".join(pieces)
    assert fill(Rewritten(text), {"A": "1"}, "a.yaml").text == Template(text).safe_substitute(A="1")


def test_lines_are_those_of_the_file_as_written():
    filled = fill(Rewritten("one\n$A $A\nthree\n$A\nfive"), {"A": "x\ny"}, "a.yaml")
    lines = [filled.written_line(line) for line in range(1, filled.text.count("\n") + 2)]
    assert lines == [1, 2, 2, 2, 3, 4, 4, 5]


def test_a_file_that_grows_past_the_limit_is_refused():
    with pytest.raises(InputError, match="once filled"):
        fill(Rewritten("$A " * 10_000), {"A": "x" * 10_000}, "a.yaml")


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("  replicas: $A", True),
        ('  nvidia.com/gpu: "${A}"  # eight', True),
        ("- value: '$A'", True),
        ("  - ${A}", True),
        ("limits: {cpu: 1, gpu: $A}", True),
        ("values: [$A]", True),
        ('{"replicas": $A,', True),
        ("  - --nnodes=$A", False),
        ("  echo nodes: $A", False),
        ("# replicas: $A", False),
        ("  image: $A:latest", False),
    ],
)
def test_a_variable_is_a_fields_only_as_its_whole_value(line, found):
    assert field_variables(f"a: 1\n{line}\nb: 2") == ({"A"} if found else set())


def test_braces_can_be_taken_off():
    assert without_braces(Rewritten("{a: ${A}, b: [${B:-1}]}")).text == "{a: $A, b: [$B_]}"


def test_a_span_is_that_of_the_file_as_written():
    written = "a: $LONG_NAME\nb: [${B}, word]\n"
    text = without_braces(fill(Rewritten(written), {"LONG_NAME": "1\nc: 22"}, "a.yaml"))
    start = text.text.index("word")
    span = text.written_span(start, start + 4)
    assert written[span.start : span.end] == "word"
    assert (span.line, span.column, span.end_line, span.end_column) == (2, 11, 2, 15)
    inside_a_value = text.text.index("22")
    assert text.written_span(inside_a_value, inside_a_value + 2) is None
