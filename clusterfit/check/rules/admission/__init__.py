"""What a namespace's own policies, and Kueue, refuse in a job that is well formed."""

from clusterfit.check.rules.admission import kueue, limit_ranges, pod_security, quotas

_MODULES = (quotas, limit_ranges, pod_security, kueue)
RULES = tuple(rule for module in _MODULES for rule in module.RULES)
CHECKS = tuple(check for module in _MODULES for check in module.CHECKS)
