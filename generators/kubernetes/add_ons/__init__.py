"""The operators of further job kinds, a module each. `blueprints.catalog.add_ons` pins them."""

from generators.kubernetes.add_ons import jobset, mpijob, pytorchjob, ray, trainjob
from generators.kubernetes.add_ons.operator import Operator

OPERATORS: dict[str, Operator] = {
    "jobset": jobset.OPERATOR,
    "pytorchjob": pytorchjob.OPERATOR,
    "ray": ray.OPERATOR,
    "mpijob": mpijob.OPERATOR,
    "trainjob": trainjob.OPERATOR,
}
