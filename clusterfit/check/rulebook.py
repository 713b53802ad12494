"""Every rule, in the order of the reference, and every check."""

from clusterfit.check import files as sources
from clusterfit.check import slurm
from clusterfit.check.checks import Check
from clusterfit.check.rules import (
    gang,
    gang_members,
    names,
    placement,
    pod_spec,
    queues,
    references,
    runtime,
)
from clusterfit.kubernetes.schema.fields import FIELD_UNKNOWN

FAMILIES = {
    "Files and fields": (*sources.RULES, FIELD_UNKNOWN, *pod_spec.RULES, *names.RULES),
    "Admission": (*references.RULES, *queues.RULES),
    "Placement": (*placement.RULES, *gang.RULES, *gang_members.RULES),
    "Fabric, TPU shape and launch": runtime.RULES,
    "Slurm": slurm.RULES,
}
RULES = tuple(rule for family in FAMILIES.values() for rule in family)
_MODULES = (pod_spec, names, references, queues, placement, gang, gang_members, runtime, slurm)
CHECKS: tuple[Check, ...] = tuple(
    check
    for module in _MODULES
    for check in (
        *(Check(rule.check, rule.check_vertex) for rule in module.RULES),
        *getattr(module, "CHECKS", ()),
    )
)
