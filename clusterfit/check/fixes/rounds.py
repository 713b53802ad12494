"""Fixes files in memory: edits, checks again, and keeps only what leaves a file no worse.

One fix can uncover another finding, and fixes that touch cannot be made at once, so there are
several rounds.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator
from typing import NamedTuple

from clusterfit.check.engine import Run, read
from clusterfit.check.files import Source
from clusterfit.check.fixes.proposals import Proposal, Proposals, propose
from clusterfit.check.fixes.task import Choices
from clusterfit.findings import Edit, Finding, Fixed, Result
from clusterfit.inputs.text import encode_like

MAX_ROUNDS = 12
_MAX_ATTEMPTS = 4


class State(NamedTuple):
    """The files as they would be, what can still be done to them, and what has been."""

    run: Run
    proposals: Proposals
    fixed: tuple[Fixed, ...] = ()


def fix_all(run: Run, choices: Choices) -> State:
    """Make all the fixes. In a file that this leaves worse, try each rule's fixes by themselves."""
    state = State(run, propose(run, choices))
    refusals: dict[tuple[str, str], str] = {}
    for _ in range(_MAX_ATTEMPTS):
        state, worse = _attempt(state, choices, None)
        before, refusals = state, {}
        rules = {each.finding.rule for name in worse for each in _wanted(state, name, choices)}
        for rule in sorted(rules):
            state, refused = _attempt(state, choices, rule)
            refusals |= {(name, rule): reason for name, reason in refused.items()}
        if state.fixed == before.fixed:
            break
    for name, proposals in state.proposals.items():
        for index, each in enumerate(proposals):
            if each.edits and (reason := refusals.get((name, each.finding.rule))):
                proposals[index] = Proposal(each.finding, not_fixed=reason)
    return state


def _attempt(start: State, choices: Choices, rule: str | None) -> tuple[State, dict[str, str]]:
    """The new state, and for each file that was left as it is after all, the reason."""
    state, unsettled = _settle(start, choices, rule)
    if state is start:
        return start, {}
    refused = dict.fromkeys(unsettled, "the edits do not end the finding")
    refused |= _worse(start.run, state.run)
    if not refused:
        return state, {}
    edited = {fixed.file for fixed in state.fixed[len(start.fixed) :]}
    kept = {name: state.run.sources[name] for name in edited - refused.keys()}
    run = _with_files(start.run, kept)
    # A file can also get worse through an object that another one defines.
    if reasons := _worse(start.run, run):
        return start, dict.fromkeys(edited, next(iter(reasons.values()))) | refused
    new = (fixed for fixed in state.fixed[len(start.fixed) :] if fixed.file in kept)
    return State(run, propose(run, choices), (*start.fixed, *new)), refused


def _settle(state: State, choices: Choices, rule: str | None) -> tuple[State, list[str]]:
    """Edit until nothing is left to edit. Also gives the files for which that never happens."""
    for _ in range(MAX_ROUNDS):
        files, fixed = {}, list(state.fixed)
        for name in state.proposals:
            source = state.run.sources[name]
            wanted = [
                each for each in _wanted(state, name, choices) if rule in (None, each.finding.rule)
            ]
            if wanted:
                made, edits = _compatible(wanted)
                files[name] = _edited(source, edits, state.run)
                fixed += (_record(source, each) for each in made)
        if not files:
            return state, []
        run = _with_files(state.run, files)
        state = State(run, propose(run, choices), tuple(dict.fromkeys(fixed)))
    return state, list(files)


def _wanted(state: State, name: str, choices: Choices) -> list[Proposal]:
    proposals = state.proposals.get(name, ())
    return [each for each in proposals if each.edits and (each.safe or choices.unsafe)]


def _compatible(proposals: list[Proposal]) -> tuple[list[Proposal], list[Edit]]:
    """The fixes that can be made together, errors first, and their edits in order.

    Of several findings that have the same edits, only the first counts.
    """
    made: list[Proposal] = []
    taken: list[Edit] = []
    for proposal in sorted(proposals, key=lambda each: each.finding.severity != "error"):
        places = [(bisect_left(taken, edit), edit) for edit in proposal.edits]
        new = [(index, edit) for index, edit in places if taken[index : index + 1] != [edit]]
        if new and not any(
            _touch(edit, other)
            for index, edit in new
            for other in taken[max(index - 1, 0) : index + 1]
        ):
            made.append(proposal)
            for _, edit in new:
                insort(taken, edit)
    return made, taken


def _touch(one: Edit, other: Edit) -> bool:
    return one.span.start <= other.span.end and other.span.start <= one.span.end


def spliced(text: str, edits: list[Edit]) -> str:
    """The text with edits made that are in order and apart."""
    parts: list[str] = []
    position = 0
    for span, new in edits:
        parts += text[position : span.start], new
        position = span.end
    return "".join([*parts, text[position:]])


def _edited(source: Source, edits: list[Edit], run: Run) -> Source:
    data = encode_like(source.data or b"", spliced(source.text.written.text, edits))
    edited = Source(source.path, named=source.named, data=data)
    read(edited, run.cluster, run.options)
    return edited


def _record(source: Source, proposal: Proposal) -> Fixed:
    line = source.text.written_line(proposal.finding.line)
    return Fixed(proposal.finding.rule, source.name, line, "; ".join(proposal.steps), proposal.safe)


def _with_files(run: Run, files: dict[str, Source]) -> Run:
    sources = [files.get(source.name, source) for source in run.files]
    return Run(sources, run.scripts, run.cluster, run.options)


def _worse(before: Run, after: Run) -> dict[str, str]:
    """The files that have lost a job, or in which one has more errors, each with an example."""
    old, new = _errors(before), _errors(after)
    worse = {}
    for name in old:
        if len(old[name]) != len(new[name]):
            worse[name] = "the file could not be read after the edit"
            continue
        for had, has in zip(old[name], new[name], strict=True):
            if len(has) > len(had):
                rules = {error.rule for error in had}
                example = next((error for error in has if error.rule not in rules), has[-1])
                worse[name] = f"the edit would bring another error: {example.message}"
    return worse


def _errors(run: Run) -> dict[str, list[list[Finding]]]:
    """For each file, all its errors and then those of each job."""
    errors = {
        name: [list(_counted(run.sources[name], found))] for name, found in run.results.items()
    }
    for source, _, _, results in run.jobs:
        errors[source.name].append(list(_counted(source, results)))
    return errors


def _counted(source: Source, results: list[Result]) -> Iterator[Finding]:
    for result in dict.fromkeys(results):
        if (
            isinstance(result, Finding)
            and result.severity == "error"
            and not source.is_silenced(result)
        ):
            yield result
