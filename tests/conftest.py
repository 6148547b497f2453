import os

import pytest

from tests.harness import jars
from tests.harness.broker import Broker
from tests.harness.client import Client
from tests.harness.foo import Foo
from tests.harness.logs import Workspace

IN_CI = os.environ.get("CI", "").lower() == "true"


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    if missing := jars.missing_tools():
        pytest.skip(f"needs real Kafka, and {', '.join(missing)} cannot be found")
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture(scope="session")
def client(broker):
    return Client(broker.address)


@pytest.fixture
def foo(client, tmp_path):
    return Foo(client, tmp_path / "state")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(autouse=True)
def _clean_surroundings(monkeypatch, tmp_path_factory):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))  # A reset saves the old offsets there.
    for name in [name for name in os.environ if name.startswith("STREAMCTL_")]:
        monkeypatch.delenv(name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker("kafka")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and IN_CI:
        report.outcome, report.longrepr = "failed", f"With CI=true a skip is a failure: {report.longrepr[2]}"
    return report


def pytest_terminal_summary(terminalreporter):
    if skipped := terminalreporter.stats.get("skipped"):
        terminalreporter.write_sep("!", f"{len(skipped)} TESTS DID NOT RUN", red=True, bold=True)
        for report in skipped:
            terminalreporter.write_line(report.nodeid)
        terminalreporter.write_sep("!", "install a JDK (17 or later) and Maven to run them", red=True, bold=True)
