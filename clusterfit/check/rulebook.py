"""Every rule, in the order of the reference, and every check."""

from clusterfit.check import files, slurm
from clusterfit.check.rules import (
    admission,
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
    "Files and fields": (*files.RULES, FIELD_UNKNOWN, *pod_spec.RULES, *names.RULES),
    "Admission": (*references.RULES, *admission.RULES, *queues.RULES),
    "Placement": (*placement.RULES, *gang.RULES, *gang_members.RULES),
    "Fabric, TPU shape and launch": runtime.RULES,
    "Slurm": slurm.RULES,
}
RULES = tuple(rule for family in FAMILIES.values() for rule in family)
CHECKS = (
    *pod_spec.CHECKS,
    *names.CHECKS,
    *references.CHECKS,
    *admission.CHECKS,
    *queues.CHECKS,
    *placement.CHECKS,
    *gang.CHECKS,
    *gang_members.CHECKS,
    *runtime.CHECKS,
    *slurm.CHECKS,
)
