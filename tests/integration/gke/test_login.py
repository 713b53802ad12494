"""Helm signs in with the credentials that the Google provider would choose."""

import json
import os
import subprocess

import pytest

from generators.terraform.gke.login import SCRIPT
from tests.generators.jobs.tpu.support import program_on_path


@pytest.fixture
def login(tmp_path):
    shows_its_key = 'cat "${GOOGLE_APPLICATION_CREDENTIALS:-/dev/null}"'
    program_on_path(tmp_path / "bin", "gke-gcloud-auth-plugin", shows_its_key)
    (tmp_path / "temporary").mkdir()

    def run(**variables):
        env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "TMPDIR": f"{tmp_path}/temporary"}
        command = ["sh", "-c", SCRIPT, "login", "v1"]
        return subprocess.check_output(command, env=env | variables, text=True)

    yield run
    assert list((tmp_path / "temporary").iterdir()) == []


def test_a_token_comes_first(login):
    answer = json.loads(login(GOOGLE_OAUTH_ACCESS_TOKEN="ya29.a", GOOGLE_CREDENTIALS="{}"))
    assert (answer["apiVersion"], answer["status"]) == ("v1", {"token": "ya29.a"})


def test_a_key_as_a_file_or_as_text(login, tmp_path):
    key = json.dumps({"private_key": "a\nb $HOME %s"})
    (tmp_path / "a key.json").write_text(key)
    assert login(GOOGLE_CREDENTIALS=str(tmp_path / "a key.json")) == key
    assert login(GOOGLE_CLOUD_KEYFILE_JSON=key, GCLOUD_KEYFILE_JSON="{}") == key


def test_otherwise_the_default_credentials_stay(login, tmp_path):
    (tmp_path / "default.json").write_text("default")
    assert login(GOOGLE_APPLICATION_CREDENTIALS=str(tmp_path / "default.json")) == "default"
