"""Puts an archive in a bucket, with the user's own cloud credentials."""

import io
from collections.abc import Callable

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from clusterfit.errors import InputError
from generators.jobs.source import Upload

_CHUNK_BYTES = 8 * 2**20
_Advance = Callable[[int], None]


def upload(data: bytes, to: Upload) -> None:
    columns = ("{task.description}", BarColumn(), DownloadColumn(True), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task = progress.add_task(f"Uploading to {to.bucket}", total=len(data))
        _UPLOADERS[to.scheme](data, to, lambda count: progress.advance(task, count))


def _failed(to: Upload, error: Exception, sign_in: str) -> InputError:
    fix = f"sign in with `{sign_in}`, as someone who may write there, or send a smaller source"
    return InputError(f"cannot write {to.url}: {error}", fix)


def _to_s3(data: bytes, to: Upload, advance: _Advance) -> None:
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        boto3.client("s3").upload_fileobj(io.BytesIO(data), to.bucket, to.key, Callback=advance)
    except (BotoCoreError, ClientError) as error:
        raise _failed(to, error, "aws sso login") from None


def _to_gcs(data: bytes, to: Upload, advance: _Advance) -> None:
    try:
        from google.auth.exceptions import GoogleAuthError
        from googleapiclient import discovery, errors, http
        from httplib2 import HttpLib2Error
    except ImportError:
        cause = "a large source goes to Google Cloud Storage, whose library is not installed"
        raise InputError(cause, "run `pip install 'clusterfit[google]'`") from None

    media = http.MediaIoBaseUpload(io.BytesIO(data), "application/gzip", _CHUNK_BYTES, True)
    try:
        objects = discovery.build("storage", "v1").objects()
        request = objects.insert(bucket=to.bucket, name=to.key, media_body=media)
        sent, done = 0, None
        while done is None:
            status, done = request.next_chunk(num_retries=3)
            now = status.resumable_progress if status else len(data)
            advance(now - sent)
            sent = now
    except (errors.Error, GoogleAuthError, HttpLib2Error, OSError) as error:
        raise _failed(to, error, "gcloud auth application-default login") from None


_UPLOADERS = {"s3": _to_s3, "gs": _to_gcs}
