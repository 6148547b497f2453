import os
import re
import tempfile

import pytest

from streamctl.fold.path import why_not_native
from tests.harness import jars
from tests.harness.broker import Broker
from tests.harness.client import Client
from tests.harness.foo import Foo
from tests.harness.logs import Workspace
from tests.harness.s3 import S3Server
from tests.harness.snapshots import Bucket, Folder

IN_CI = os.environ.get("CI", "").lower() == "true"


@pytest.fixture(scope="session")
def java():
    if missing := jars.missing_tools():
        pytest.skip(f"needs real Kafka, and {', '.join(missing)} cannot be found")


@pytest.fixture(scope="session")
def broker(java, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture(scope="module")
def client(broker):
    yield (connected := Client(broker.address))
    connected.delete_everything()  # Every listing, and the broker's own rounds, would get slower with each module.


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not S3Server.can_be_installed():
        pytest.skip("needs an S3 server, and neither SeaweedFS nor micromamba can be found")
    with S3Server(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture
def bucket(s3_server):
    """A path of its own in the server's bucket, with the server's keys and endpoint in the environment."""
    with (made := Bucket(s3_server)).in_environment():
        yield made


@pytest.fixture(params=["directory", "bucket"])
def storage(request, tmp_path):
    """Runs the test on each kind of place for snapshots."""
    return Folder(tmp_path / "snapshots") if request.param == "directory" else request.getfixturevalue("bucket")


@pytest.fixture
def foo(client, tmp_path):
    return Foo(client, tmp_path / "state")


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def kernel():
    if why_not_native():
        pytest.skip(f"needs the native kernel, and {why_not_native()}")


@pytest.fixture(params=["native", "python"])
def fold_path(request, monkeypatch):
    """Runs the test on each path."""
    if request.param == "native":
        request.getfixturevalue("kernel")
    else:
        monkeypatch.setenv("STREAMCTL_NATIVE", "0")
    return request.param


@pytest.fixture(autouse=True)
def _clean_surroundings(monkeypatch, tmp_path_factory):
    # A reset saves the old offsets there. Numbered directories would get slower to make with each test.
    monkeypatch.chdir(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
    for name in [name for name in os.environ if name.startswith(("STREAMCTL_", "AWS_", "GOOGLE_", "AZURE_"))]:
        monkeypatch.delenv(name)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The longest go first, so that no process is left to run one alone at the end.
    items.sort(key=lambda item: [item.path.parent.name != folder for folder in ("streams", "faults", "cluster")])
    for item in items:
        if "java" in item.fixturenames:
            item.add_marker("kafka")
        if "s3_server" in item.fixturenames or (hasattr(item, "callspec") and "bucket" in item.callspec.id):
            item.add_marker("slow")
        # The tests of a module, or of one trial in it, share costly fixtures and may depend on their order.
        trial = item.callspec.params.get("trial", "") if hasattr(item, "callspec") else ""
        item.add_marker(pytest.mark.xdist_group(re.sub(r"\W+", "-", f"{item.nodeid.partition('::')[0]} {trial}")))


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
        terminalreporter.write_sep(
            "!", "install a JDK (17 or later), Maven, Rust and micromamba to run them", red=True, bold=True
        )
