"""The guards, the skip rule and the scripts."""

import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.rig import data
from tests.rig.tools import ROOT, free_port, require, run

ASKS_THE_PROXY = """
import http.client

def test_it(proxy):
    connection = http.client.HTTPConnection("127.0.0.1", proxy.server_port)
    connection.request("CONNECT", "elsewhere.invalid:443")
    assert connection.getresponse().status == 403
"""
LACKS_A_PROGRAM = """
import pytest
from tests.rig.tools import require

@pytest.mark.integration
def test_it():
    require("no-such-program")
"""
LACKS_THE_MARK = """
import pytest
from tests.rig import tools

@pytest.mark.parametrize("need", [tools.require, tools.require_module, tools.tool_python])
def test_it(need):
    need("anything")
"""
STARTS_A_SERVER = """
import pytest

@pytest.fixture
def judge(): pass

def test_quick(): pass

def test_with_a_server(judge): pass
"""


@pytest.fixture
def run_test(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    pytester.makeconftest((ROOT / "tests" / "conftest.py").read_text())

    def run_test(source, *arguments):
        pytester.makepyfile(source)
        return pytester.runpytest_subprocess("-ra", "-o", "markers=integration", *arguments)

    return run_test


def test_asking_for_an_outside_host_fails_the_test(run_test):
    result = run_test(ASKS_THE_PROXY)
    result.assert_outcomes(passed=1, errors=1)
    result.stdout.fnmatch_lines(["*tried to leave loopback, for: elsewhere.invalid*"])


@pytest.mark.parametrize(("ci", "outcome"), [("", "skipped"), ("true", "failed")])
def test_a_missing_program_skips_except_under_ci(run_test, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    result = run_test(LACKS_A_PROGRAM)
    result.assert_outcomes(**{outcome: 1})
    result.stdout.fnmatch_lines(["*no-such-program is not installed*"])


def test_a_quick_test_that_needs_more_than_python_and_node_is_told_to_take_the_mark(run_test):
    result = run_test(LACKS_THE_MARK)
    result.assert_outcomes(failed=3)
    result.stdout.fnmatch_lines(["*mark it with @pytest.mark.integration*"])


def test_integration_tests_are_known_by_folder_or_fixture_and_come_first(run_test, pytester):
    (pytester.mkdir("integration") / "test_z.py").write_text("def test_in_the_folder(): pass")
    pytester.makepyfile(a_test="def test_alone(): pass")

    def selected(*arguments):
        lines = run_test(STARTS_A_SERVER, "--collect-only", "-q", *arguments).outlines
        return [line.partition("::test_")[2] for line in lines if "::" in line]

    # A file that shares a server leads, and stays together.
    assert selected() == ["quick", "with_a_server", "in_the_folder", "alone"]
    assert sorted(selected("-m", "not integration")) == ["alone", "quick"]


def test_a_free_port_is_given_once_and_a_server_can_take_it():
    ports = [free_port() for _ in range(500)]
    assert len(set(ports)) == len(ports)
    socket.create_server(("127.0.0.1", ports[0])).close()


def test_data_is_fetched_whole_or_not_at_all(tmp_path):
    def publish(row):
        file = tmp_path / "served" / row["repository"] / row["revision"] / row["path"]
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(row["path"])

    *rows, last = data.sources()
    for row in rows:
        publish(row)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        fetch = partial(data.fetch, tmp_path / "data", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(OSError, match="404"):
            fetch()
        assert not (tmp_path / "data").exists()
        publish(last)
        fetch()
        server.shutdown()
    assert all((tmp_path / "data" / r["file"]).read_text() == r["path"] for r in data.sources())


@pytest.mark.integration
def test_the_scripts_pass_shellcheck():
    scripts = ["scripts/setup", "scripts/test", "scripts/activate", "scripts/lib.sh", ".ci/run"]
    assert run(require("shellcheck"), *scripts, cwd=ROOT).stdout == ""


@pytest.mark.integration
def test_the_workflow_passes_actionlint():
    assert run(require("actionlint"), ".github/workflows/test.yml", cwd=ROOT).stdout == ""
