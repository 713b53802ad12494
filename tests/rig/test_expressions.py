"""The rig reads back the chart values that the product writes as Terraform code."""

import json

import pytest

from generators.terraform.core.expressions import Expr, attribute, call, join, jsonencode
from tests.rig.controllers.expressions import UNKNOWN, evaluate

PLAIN = {"text": 'a ${b} %{c} "d", [e]\n', "a.b/c": [1, -2.5, True, None, {}, []]}


def read_back(value):
    return json.loads(evaluate(attribute(jsonencode(value))))


def test_plain_values_come_back_as_they_were():
    assert read_back(PLAIN) == PLAIN


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (Expr("aws_vpc.main.id"), UNKNOWN),
        (Expr('[for each in local.a : each["b"]]'), UNKNOWN),
        (call("element", Expr("local.a"), 0), UNKNOWN),
        (join("s3://", Expr("local.bucket"), "/"), f"s3://{UNKNOWN}/"),
    ],
)
def test_only_what_refers_to_another_block_is_unknown(expression, value):
    assert read_back({"first": expression, **PLAIN}) == {"first": value, **PLAIN}
