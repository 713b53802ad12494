"""Guards every test, loads the rig's fixtures, and under CI turns a skip into a failure."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.rig.guards import guarded

pytest_plugins = [
    "pytester",
    *(f"tests.rig.{file.stem}" for file in sorted(Path(__file__).parent.glob("rig/*_fixtures.py"))),
]

UNDER_CI = os.environ.get("CI", "").lower() not in ("", "0", "false")
PROXY = pytest.StashKey()

settings.register_profile(
    "rig", deadline=None, derandomize=UNDER_CI, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("rig")


def pytest_configure(config):
    guards = ExitStack()
    config.stash[PROXY] = guards.enter_context(guarded())
    config.add_cleanup(guards.close)


def pytest_collection_modifyitems(items):
    """Files that run Terraform take minutes: started last, one would leave the other cores idle."""

    def is_quick(item):
        return not {"Terraform", "project"} & vars(getattr(item, "module", object)).keys()

    items.sort(key=is_quick)


@pytest.fixture(autouse=True)
def proxy(pytestconfig):
    """The proxy that refuses every call off this machine. Such a call fails the test."""
    server = pytestconfig.stash[PROXY]
    yield server
    if hosts := server.take_unexpected():
        pytest.fail(f"the test tried to leave loopback, for: {', '.join(hosts)}", pytrace=False)


def _fail_a_skip(report):
    if UNDER_CI and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"Under CI a skip is a failure. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_a_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_a_skip((yield))
