import json
import os
import signal
from pathlib import Path

import pytest

from generators.output import LEDGER, replacing, write_files


def write(folder, files):
    with replacing(folder) as stage:
        write_files(stage, files)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != LEDGER)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_only_our_own_unedited_files_are_removed(tmp_path):
    write(tmp_path, {"kept": "1", "old/stale": "1", "edited": "1"})
    (tmp_path / "edited").write_text("mine now")
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, {"kept": "2"})
    assert contents(tmp_path) == {"kept": "2", "edited": "mine now", "notes": "mine"}
    assert not (tmp_path / "old").exists()


def test_somebody_elses_file_is_never_overwritten(tmp_path):
    write(tmp_path, {"a": "1"})
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(FileExistsError):
        write(tmp_path, {"a": "2", "README.md": "ours"})
    assert contents(tmp_path) == {"a": "1", "README.md": "mine"}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failure_leaves_the_earlier_files(tmp_path, failure):
    write(tmp_path, {"a": "1"})
    with pytest.raises(failure), replacing(tmp_path) as stage:
        write_files(stage, {"a": "2"})
        raise failure
    assert contents(tmp_path) == {"a": "1"}


def test_ctrl_c_among_the_renames_waits_for_the_last(tmp_path, monkeypatch, request):
    # A run in the background inherits an ignored SIGINT.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    write(tmp_path, {"a": "1", "b": "1"})
    rename = Path.replace

    def interrupted(path, target):
        os.kill(os.getpid(), signal.SIGINT)
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, {"a": "2", "b": "2"})
    assert contents(tmp_path) == {"a": "2", "b": "2"}


def test_a_ledger_cannot_lead_out_of_the_folder(tmp_path):
    write(tmp_path, {"victim": "1"})
    digest = json.loads((tmp_path / LEDGER).read_text())["victim"]
    (tmp_path / "out").mkdir()
    entries = {"../victim": digest, str(tmp_path / "victim"): digest}
    (tmp_path / "out" / LEDGER).write_text(json.dumps(entries))
    write(tmp_path / "out", {})
    assert (tmp_path / "victim").exists()


def test_scripts_are_executable(tmp_path):
    write(tmp_path, {"run.sh": "#!/bin/sh\n", "job.yaml": "a: 1\n"})
    assert [path.name for path in tmp_path.iterdir() if os.access(path, os.X_OK)] == ["run.sh"]
