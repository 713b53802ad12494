"""Reads a script's directives and then its commands, and applies every rule."""

import re
from collections.abc import Iterator

from blueprints.resolved.site import Site
from blueprints.validation.faults import quoted
from clusterfit.check.slurm.allocation import Grant, grant
from clusterfit.check.slurm.caches import cache_faults
from clusterfit.check.slurm.directives import read_directives
from clusterfit.check.slurm.launch import step_faults, thread_faults, torchrun_faults
from clusterfit.check.slurm.rdma import rdma_faults
from clusterfit.check.slurm.removals import removal_faults
from clusterfit.check.slurm.request import Request
from clusterfit.check.slurm.resources import judge
from clusterfit.check.slurm.workers import Worker, find_workers
from clusterfit.findings import Result, Unchecked
from clusterfit.launch.shell import Command, Word, read_script

_OTHER_LANGUAGE = re.compile(r"#!(?!.*\b(?:ba|da|k|z)?sh\b).*")
# Scripts that are passed around have blanks such as <user>, which the shell takes for redirections.
_BLANK = re.compile(r"(?<!<)<([A-Za-z][-\w]{0,60})>", re.ASCII)


def check_script(text: str, site: Site, stack: str) -> list[Result]:
    """Everything found, in the order of the lines. `stack` names the blueprint in repairs."""
    return sorted(dict.fromkeys(_results(text, site, stack)), key=lambda result: result.line)


def _results(text: str, site: Site, stack: str) -> Iterator[Result]:
    components, faults = read_directives(text)
    yield from faults
    grants = []
    for request in map(Request, components):
        yield from request.faults()
        partition, shortfalls = judge(request, site, stack)
        yield from shortfalls
        grants.append(grant(request, partition))
    if _OTHER_LANGUAGE.match(text):
        yield Unchecked(1, "the script is not for sh or bash, so only its directives are checked")
        return
    # Which component of a heterogeneous job runs a command is not followed.
    granted = Grant(Request(()), None) if grants[1:] else grants[0]
    yield from _command_results(text, granted, site, stack)


def _command_results(text: str, granted: Grant, site: Site, stack: str) -> Iterator[Result]:
    script = read_script(_BLANK.sub(_as_variable, text), granted.environment())
    workers = find_workers(script.commands, granted)
    if line := script.unread_line:
        yield Unchecked(line, "the script could not be followed past this line")
        rest = Command((Word.unknown("", line),), script.variables)
        workers = find_workers((*script.commands, rest), granted)
    for worker in workers:
        yield from _unread_scripts(worker)
        yield from step_faults(worker, granted)
        yield from torchrun_faults(worker, granted, alone=len(workers) == 1)
        yield from thread_faults(worker, granted)
        yield from cache_faults(worker, granted, site, stack)
        yield from rdma_faults(worker, granted, stack)
    yield from removal_faults(script, text, site)


def _as_variable(blank: re.Match[str]) -> str:
    return "${" + blank[1].replace("-", "_") + "}"


def _unread_scripts(worker: Worker) -> Iterator[Result]:
    if worker.step.by == "srun" and not worker.torchrun:
        for word in worker.command.words:
            if word.raw.endswith(".sh") and not word.raw.startswith("-"):
                yield Unchecked(word.line, f"what {quoted(word.text[:200])} starts is not read")
