"""How a job's `source` and `pip` reach its pods.

An init container unpacks the source, so the job's own command stays as it was written.
"""

import shlex
from pathlib import Path
from typing import NamedTuple

from blueprints.catalog import job_kinds
from blueprints.common.jobs import SCRATCH_PATH, Job
from blueprints.resolved.placement import Placement
from blueprints.validation.faults import quoted
from generators.images import mirrored
from generators.jobs.archive import Archive, SourceError, largest, pack, size_text
from generators.jobs.pod import FILES_PATH, Preparation, Program, Run

SOURCE_PATH = f"{SCRATCH_PATH}/source"
MAX_INLINE_BYTES = 900 * 1024
"""A ConfigMap holds 1 MiB."""
MAX_APPLIED_BYTES = 150 * 1024
"""`kubectl apply` copies an object, in base64, into an annotation of at most 256 KiB."""
_ARCHIVE = "source.tar.gz"
_BUCKET_FOLDER = "clusterfit-source"


class _Store(NamedTuple):
    scheme: str
    image: str
    copy: tuple[str, ...]


_STORES = {
    "eks": _Store(
        "s3", "public.ecr.aws/aws-cli/aws-cli:2.28.14", ("aws", "s3", "cp", "--no-progress")
    ),
    "gke": _Store(
        "gs",
        "gcr.io/google.com/cloudsdktool/google-cloud-cli:573.0.0-stable",
        ("gcloud", "storage", "cp"),
    ),
}


class Upload(NamedTuple):
    """Where an archive must be before its job starts."""

    scheme: str
    bucket: str
    key: str

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}"


def archive_of(job: Job, root: Path) -> Archive | None:
    """`root` is the folder from which a relative `source` starts."""
    return None if job.source is None else pack(root / job.source)


def upload_for(placement: Placement, archive: Archive) -> Upload | None:
    """None where the archive fits in the job's own objects."""
    if len(archive.data) <= MAX_INLINE_BYTES:
        return None
    size, most = size_text(len(archive.data)), size_text(MAX_INLINE_BYTES)
    too_large = f"the source packs to {size}, a job's own objects hold {most}"
    shrink = f"list the largest files in .gitignore: {largest(archive.sizes)}"
    if placement.job_kind == job_kinds.TRAIN_JOB:
        cause = f"{too_large}, and a TrainJob cannot fetch it from a bucket"
        raise SourceError(cause, f'set operator to "jobset", or {shrink}')
    bucket = next((each for each in placement.queue.buckets if not each.read_only), None)
    if bucket is None or placement.platform not in _STORES:
        cause = f"{too_large}, and queue {quoted(placement.queue.name)} has no bucket to write to"
        raise SourceError(cause, f"add one to the queue's buckets in the blueprint, or {shrink}")
    key = f"{bucket.prefix.rstrip('/')}/{_BUCKET_FOLDER}/{archive.digest}.tar.gz".lstrip("/")
    return Upload(_STORES[placement.platform].scheme, bucket.name, key)


def with_code(
    run: Run,
    root: Path,
    archive: Archive | None,
    upload: Upload | None = None,
    mirror: str | None = None,
) -> Run:
    """The run with its source unpacked and its packages installed before its command."""
    placement, program = run
    if archive:
        program = _with_source(placement, program, archive, upload, mirror)
    if placement.job.pip:
        program = _with_packages(placement, program, root, archive)
    if archive and placement.job_kind == job_kinds.TRAIN_JOB:
        # A TrainJob can give its runtime's pod neither an init container nor a working folder.
        (unpack,) = program.preparations
        program = _after(f"{shlex.join(unpack.command)} && cd {SOURCE_PATH}", program)
    return Run(placement, program)


def _with_source(
    placement: Placement,
    program: Program,
    archive: Archive,
    upload: Upload | None,
    mirror: str | None,
) -> Program:
    steps = []
    if upload:
        store, file = _STORES[placement.platform or ""], f"{SCRATCH_PATH}/{_ARCHIVE}"
        fetch = [*store.copy, upload.url, file]
        steps.append(Preparation("fetch-source", mirrored(store.image, mirror), fetch))
    else:
        file = f"{FILES_PATH}/{_ARCHIVE}"
        program = program._replace(binary_files={_ARCHIVE: archive.data})
    # Some training images have no tar, and all have Python.
    unpack = ["python3", "-m", "tarfile", "--extract", file, SOURCE_PATH]
    steps.append(Preparation("unpack-source", program.image, unpack))
    return program._replace(preparations=steps, working_dir=SOURCE_PATH)


def _with_packages(
    placement: Placement, program: Program, root: Path, archive: Archive | None
) -> Program:
    job, kind = placement.job, placement.job_kind
    if not kind.rank_field:
        cause = f"the workers of a {kind.kind} run their operator's command, so pip cannot run"
        raise SourceError(cause, "remove pip, and build the packages into the image")
    words, files = ["python3", "-m", "pip", "install", "--quiet"], dict(program.files)
    for index, entry in enumerate(job.pip):
        if not is_requirements_file(entry):
            words.append(entry)
        elif archive and (name := _path_in_source(entry, root, job, archive)):
            words += ["--requirement", name]
        else:
            name = f"requirements-{index}.txt"
            files[name] = _read_requirements(root / entry)
            words += ["--requirement", f"{FILES_PATH}/{name}"]
    return _after(shlex.join(words), program._replace(files=files))


def is_requirements_file(entry: str) -> bool:
    return entry.endswith((".txt", ".in", ".lock")) and "://" not in entry


def _path_in_source(entry: str, root: Path, job: Job, archive: Archive) -> str | None:
    """A file that travels in the source is read there, where the files that it names are too."""
    folder = (root / (job.source or "")).resolve()
    for path in ((root / entry).resolve(), folder / entry):
        if path.is_relative_to(folder) and path.relative_to(folder).as_posix() in archive.sizes:
            return path.relative_to(folder).as_posix()
    return None


def _read_requirements(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", "it is not UTF-8")
        cause = f"cannot read the requirements file {quoted(str(path))}: {reason}"
        raise SourceError(cause, "correct the path in pip") from None


def _after(line: str, program: Program) -> Program:
    return program._replace(command=["sh", "-c", f"{line} && exec {shlex.join(program.command)}"])
