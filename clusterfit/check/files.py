"""From the paths that a user gives to parsed documents, whatever shape the files are in."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from blueprints.resolved.cluster import Cluster
from blueprints.validation.faults import quoted
from clusterfit.check.ignores import Ignore, read_ignores
from clusterfit.errors import InputError
from clusterfit.findings import Finding, Result, Rule, Unchecked
from clusterfit.inputs.documents import Document, parse_documents
from clusterfit.inputs.folders import job_files
from clusterfit.inputs.templates import Filled, field_variables, fill, without_braces
from clusterfit.inputs.text import STDIN, display_name, read_text, with_line_feeds
from clusterfit.kubernetes.readers.objects import unwrapped

FILE_UNREADABLE = Rule(
    "file-unreadable",
    "The file is missing, is not valid YAML or JSON, or is past a limit. The other files are "
    "still checked, and the exit status is 2.",
    "Mend the line that the message gives.",
    "https://yaml.org/spec/1.1/",
)
KEY_REPEATED = Rule(
    "key-repeated",
    "A mapping has a key twice. kubectl keeps the last value and drops the first without a word.",
    "Merge the two into one.",
    "https://github.com/kubernetes/kubernetes/issues/14791",
)
RULES = (FILE_UNREADABLE, KEY_REPEATED)

_TORCHX_REQUEST = "=== SCHEDULER REQUEST ===\n"
_SCRIPT_START = re.compile(r"\s*#!.*sh\b|#SBATCH")
_SCRIPT_SUFFIX = re.compile(r"\.(sbatch|slurm)\b[^/]*$|\.(ba)?sh$", re.IGNORECASE)
_DOCKERFILE = re.compile(
    r"(^|[/.])(Docker|Container)file([-._](?!ya?ml$|json$)[^/]*)?$", re.IGNORECASE
)
_RENDERED_FIRST = re.compile(r"\{\{|\{%")
_VARIABLE_LINE = re.compile(r"^[ ]*+\$\{?\w++\}?[ ]*+$", re.MULTILINE)


class Source:
    """One file: its documents or its batch script, and what has been found in it so far.

    `named` is whether the user gave the file itself, and not only a folder above it.
    """

    def __init__(self, path: str, *, named: bool, text: str | None = None) -> None:
        self.text = text
        self.dockerfile: str | None = None
        self.path, self.name, self.named = path, display_name(path), named
        self.documents: list[tuple[Any, int]] = []
        self.script: str | None = None
        self.windows_line_ends = False
        self.results: list[Result] = []
        self._filled = Filled("")
        self._ignores: list[Ignore] = []
        self._assumed: dict[int, str] = {}

    def read(self, given: Mapping[str, str], cluster: Cluster | None) -> None:
        try:
            text = read_text(self.path, keep_line_ends=True) if self.text is None else self.text
            self.text = text
            self.windows_line_ends = "\r\n" in text
            self._read(with_line_feeds(text), given, cluster)
        except InputError as error:
            self.results.append(FILE_UNREADABLE.error(error.line or 1, error.cause, error.fix))

    def read_script(self) -> None:
        """Read the file as a shell script, whatever its name and first line."""
        self.script = read_text(self.path)
        self._ignores = read_ignores(self.script)

    def report(self) -> Iterator[Result]:
        """The results that no comment silences, once each, at the lines of the file as written."""
        for result in sorted(dict.fromkeys(self.results), key=lambda result: result.line):
            line = self._filled.written_line(result.line)
            if isinstance(result, Unchecked):
                yield Unchecked(line, result.reason, self.name)
            elif not any(
                result.rule in each.rules and line in each.lines for each in self._ignores
            ):
                message = result.message + self._assumed.get(line, "")
                yield result._replace(file=self.name, line=line, message=message)

    def _read(self, text: str, given: Mapping[str, str], cluster: Cluster | None) -> None:
        self._ignores = read_ignores(text)
        if _DOCKERFILE.search(self.path):
            self.dockerfile = text
            return
        if _SCRIPT_SUFFIX.search(self.path) or _SCRIPT_START.match(text) or "\n#SBATCH" in text:
            self._filled = fill(text, given, self.name)
            self.script = self._filled.text
            return
        facts = _cluster_values(text, given, cluster)
        self._assumed = _notes(text, facts)
        self._filled = fill(_without_preamble(text), {**facts, **given}, self.name)
        self._filled, text = self._filled._replace(text=""), self._filled.text
        documents = self._parse(text)
        for document in documents or ():
            self.results += map(_repeated, document.duplicates)
            self.documents += ((value, document.line) for value in unwrapped(document.value))
        if documents == [] and self.path == STDIN:
            raise InputError("standard input is empty", "check the command that feeds it")
        if documents == [] and self.named:
            self.results.append(Unchecked(1, "the file is empty"))

    def _parse(self, text: str) -> list[Document] | None:
        """The documents, or None for a template that cannot be parsed until it is filled."""
        try:
            return parse_documents(text, self.name)
        except InputError as error:
            if (bare := without_braces(text)) != text:
                return self._parse(bare)
            line = text.split("\n")[(error.line or 1) - 1 : error.line]
            if found := _VARIABLE_LINE.search(text):
                reason = f"{found[0].strip()} stands for whole lines: fill it with --set"
            elif (found := _RENDERED_FIRST.search(text)) and _is_template(text, line):
                reason = "this is a Helm or Jinja template: render it, and check the output"
            else:
                raise
        self.results.append(Unchecked(text.count("\n", 0, found.start()) + 1, reason))
        return None


def sources(paths: Iterable[str]) -> list[Source]:
    """Each file once, with folders opened."""
    found: dict[str, Source] = {}
    for path in paths:
        if path != STDIN and _is_folder(path):
            files = list(job_files(path))
            if not files:
                cause = "the folder holds no YAML, JSON or sbatch file"
                raise InputError(cause, "name the job files themselves", path)
            for file in files:
                found.setdefault(os.path.normpath(file), Source(file, named=False))
        else:
            found[os.path.normpath(path)] = Source(path, named=True)
    return list(found.values())


def reported(files: list[Source]) -> list[Result]:
    """The results of all files. One that names another file is reported there."""
    by_name = {source.name: source for source in files}
    for source in files:
        found, source.results = source.results, []
        for result in found:
            home = by_name.get(result.file, source)
            home.results.append(result._replace(file="") if result.file else result)
    return [result for source in files for result in source.report()]


def _is_folder(path: str) -> bool:
    try:
        return Path(path).is_dir()
    except OSError:
        return False


def _is_template(text: str, failing: list[str]) -> bool:
    """Braces elsewhere, as in an inline script, do not excuse a mistake in the YAML."""
    statement = re.search(r"^[ ]*+\{[{%]", text, re.MULTILINE)
    return bool(statement) or any(map(_RENDERED_FIRST.search, failing))


def _without_preamble(text: str) -> str:
    """TorchX's dry run prints its own description of the app before the manifest."""
    before, marker, after = text.partition(_TORCHX_REQUEST)
    return "\n" * (before + marker).count("\n") + after if marker else text


def _cluster_values(text: str, given: Mapping[str, str], cluster: Cluster | None) -> dict[str, str]:
    """The facts that the file's fields ask for, where every pool that it can mean agrees."""
    wanted = field_variables(text) - given.keys()
    if not wanted or cluster is None:
        return {}
    pools = cluster.accelerator_pools
    if "INSTANCE_TYPE" in given:
        pools = tuple(pool for pool in pools if pool.machine_type == given["INSTANCE_TYPE"])
    pools = tuple(pool for pool in pools if pool.machine_type in text) or pools
    offers = [pool.template_values() for pool in pools]
    choices = {name: {offer.get(name) for offer in offers} for name in sorted(wanted)}
    agreed = {name: values.pop() for name, values in choices.items() if len(values) == 1}
    return {
        name: value
        for name, value in agreed.items()
        if value and (name, value) != ("NUM_NODES", "0")
    }


def _notes(text: str, facts: Mapping[str, str]) -> dict[int, str]:
    """For each line with a value from the cluster, what a finding there should add."""
    notes = {}
    for number, line in enumerate(text.split("\n") if facts else (), 1):
        if "$" in line and (used := [f"{key}={facts[key]}" for key in facts if key in line]):
            notes[number] = f" (with {', '.join(used)} from the cluster, unless --set gives it)"
    return notes


def _repeated(duplicate: tuple[str, int, int]) -> Finding:
    key, line, first_line = duplicate
    message = f"{quoted(key)} is given again, so its value on line {first_line} is dropped"
    return KEY_REPEATED.warning(line, message, "merge the two into one")
