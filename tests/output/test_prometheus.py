"""Prometheus' own parser reads every output."""

import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.cli.test_manual import COMMANDS
from tests.harness.cli import arguments, report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import APP, Workspace

PAGE = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()
ALERTS = Path(__file__).parents[2] / "deploy" / "prometheus-alerts.yaml"
WITH_METRICS = {"checkpoint show", "doctor", "verify", "compaction", "snapshot list"}
RECORDS = [Sent("a", "1", 1000), Sent("a", "2", 2000), Sent("b", "1", 3000), Sent("c", None, 4000)]
DOCTOR = {"kafka_version": "4.4", "processing_guarantee": "at_least_once"}


class Metrics:
    def __init__(self, *words, **flags):
        self.text = streamctl(*words, output="prometheus", **flags).out
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [sample for family in self.families for sample in family.samples]
        self.names = {family.name for family in self.families}

    def all(self, name, **labels):
        fitting = [each for each in self.samples if labels.items() <= each.labels.items()]
        return [each.value for each in fitting if each.name == f"streamctl_{name}"]

    def one(self, name, **labels):
        (value,) = self.all(name, **labels)
        return value


@pytest.fixture(scope="module")
def space(tmp_path_factory, client):
    """The state has the first three of the changelog's four records, and so does one snapshot."""
    space = Workspace(tmp_path_factory.mktemp("metrics"))
    space.declare("s")
    space.write("s", RECORDS[:3])
    space.snapshots = space.home / 'the "snap\\shots"'
    client.create_topic(space_topic := f"{APP}-s-changelog", 1, {"cleanup.policy": "compact"})
    client.send(space_topic, RECORDS[:3])
    client.commit(APP, {(space_topic, 0): 0})
    space.cluster = {"b": client.address, "layout": space.layout}
    report("restore", **space.cluster, state_dir=space.state, kafka_version="4.4", jobs=1)
    report("snapshot", "create", **space.cluster, to=space.snapshots, jobs=1)
    client.send(space_topic, RECORDS[3:])
    return space


@pytest.fixture(scope="module")
def outputs(space):
    local = space.cluster | {"state_dir": space.state}
    return {
        "checkpoint show": Metrics("checkpoint", "show", **local),
        "doctor": Metrics("doctor", **local, **DOCTOR, max_replay=0, expect=3),
        "verify": Metrics("verify", **local, jobs=1),
        "compaction": Metrics("compaction", **space.cluster, jobs=1),
        "snapshot list": Metrics("snapshot", "list", space.snapshots),
    }


def test_the_values_are_those_of_the_state_and_the_log(space, outputs):
    offsets, doctor, verify, compaction, snapshots = outputs.values()
    store = {"application_id": APP, "task": "0_0", "store": "s"}

    assert (offsets.one("checkpoint_saved_offset", **store), offsets.one("checkpoint_lag_offsets", **store)) == (2, 1)
    assert (doctor.one("doctor_replay_records", task="0_0"), doctor.one("doctor_problems")) == (1, 1)
    assert doctor.one("doctor_findings", check="max-replay", effect="slow", ignored="false") == 1
    assert (doctor.one("doctor_task_outcome", outcome="replay"), sum(doctor.all("doctor_task_outcome"))) == (1, 1)
    assert (verify.one("verify_store_verdict", **store, verdict="matches"), verify.one("verify_rows")) == (1, 2)
    assert [compaction.one("compaction_records", state=each) for each in ("live", "superseded", "tombstone")] == [
        2,
        1,
        1,
    ]
    assert compaction.one("compaction_garbage_ratio", topic=f"{APP}-s-changelog", partition="0") == 0.5
    assert compaction.one("compaction_oldest_tombstone_age_seconds") == pytest.approx(time.time() - 4, abs=300)
    (listed,) = report("snapshot", "list", space.snapshots)["snapshots"]
    assert (
        snapshots.one("snapshot_last_timestamp_seconds", repository=str(space.snapshots)) == listed["taken_at"] / 1000
    )
    assert (snapshots.one("snapshot_last_size_bytes"), snapshots.one("snapshot_last_records")) == (listed["size"], 2)
    assert 0 <= snapshots.one("snapshot_last_age_seconds") < 300
    assert [each.one("run_exit_code", command=name) for name, each in outputs.items()] == [0, 3, 0, 0, 0]


def test_the_names_follow_the_rules_and_the_five_files_fit_in_one_directory(outputs):
    families = [family for each in outputs.values() for family in each.families]
    series = [(each.name, *sorted(each.labels.items())) for family in families for each in family.samples]

    assert len(series) == len(set(series))
    assert len({(each.name, each.documentation) for each in families}) == len({each.name for each in families})
    for family in families:
        assert re.fullmatch("streamctl(_[a-z]+)+", family.name)
        assert (family.type, family.documentation[-1]) == ("gauge", ".")
        assert not re.search("_(total|count|sum|bucket|info|ms|milliseconds|percent|size|age|time)$", family.name)
        assert {each.timestamp for each in family.samples} == {None}  # Both collectors refuse a file that has one.
        (labels,) = {tuple(each.labels) for each in family.samples}
        assert all(re.fullmatch("[a-z]+(_[a-z]+)*", each) and each not in ("job", "instance") for each in labels)


def test_the_page_lists_every_metric_and_its_alerts_use_real_names_and_labels(outputs):
    samples = [sample for each in outputs.values() for sample in each.samples]
    labels = {each.name: set(each.labels) for each in samples}
    only_after_growth = {"streamctl_verify_misplaced_rows"}
    assert set(re.findall(r"^\| `(streamctl_\w+)`", PAGE, re.MULTILINE)) == labels.keys() | only_after_growth

    (group,) = yaml.safe_load(ALERTS.read_text())["groups"]

    assert len(group["rules"]) == 3
    for rule in group["rules"]:
        names = set(re.findall(r"streamctl_\w+", rule["expr"]))
        assert set() < names <= labels.keys()
        used = re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"]) + re.findall(r'(\w+)="', rule["expr"])
        assert set(used) <= {"instance"}.union(*(labels[name] for name in names))


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["checkpoint", "show", "--state-dir", "none"], 5),
        (["doctor", "--state-dir", "none"], 2),
        (["verify", "--state-dir", "none", "--checksums"], 5),
        (["compaction", "--topic", "t"], 2),
        (["snapshot", "list", "none"], 5),
    ],
)
def test_a_failed_run_prints_its_exit_code_and_no_measurement(words, code):
    failed = Metrics(*words, expect=code)

    assert failed.names == {"streamctl_run_exit_code", "streamctl_run_timestamp_seconds"}
    assert failed.one("run_exit_code", target="t" if "t" in words else "none") == code


def test_a_run_has_the_same_labels_whether_or_not_it_fails_and_missing_ok_shows(workspace):
    flags = {"state_dir": workspace.state, "application_id": APP}
    failed, excused = (
        Metrics("checkpoint", "show", **flags, expect=5),
        Metrics("checkpoint", "show", **flags, missing_ok=True),
    )
    workspace.declare("s")
    workspace.write("s", RECORDS)
    workspace.restore()
    healthy = Metrics("checkpoint", "show", **flags)

    assert failed.samples[0].labels == excused.samples[0].labels == healthy.samples[0].labels
    assert (excused.one("run_found_nothing"), healthy.one("run_found_nothing")) == (1, 0)
    assert healthy.all("checkpoint_lag_offsets") == []  # With no cluster it is not known, which is not 0.


def test_damage_beside_good_results_shows_in_the_exit_code(workspace):
    workspace.declare("s")
    workspace.write("s", RECORDS)
    report("snapshot", "create", from_log_dir=workspace.logs, layout=workspace.layout, to="snapshots", jobs=1)
    next(Path("snapshots/snapshots").glob("*.json")).write_text("{")

    listed = Metrics("snapshot", "list", "snapshots", expect=7)

    assert [listed.one(name) for name in ("run_exit_code", "snapshot_readable", "snapshot_unreadable")] == [7, 0, 1]
    assert listed.all("snapshot_last_age_seconds") == []


def test_a_command_line_that_does_not_parse_fails_in_metrics_too():
    assert Metrics("doctor", "--no-such-flag", expect=2).one("run_exit_code") == 2


def test_a_secret_in_a_refused_url_is_no_label():
    assert "secret" not in Metrics("snapshot", "list", "file://me:secret@localhost/x?key=secret", expect=2).text


@pytest.mark.parametrize(
    "words", [each for each in COMMANDS if " ".join(each) not in {*WITH_METRICS, "demo"}], ids=" ".join
)
def test_the_other_commands_refuse_the_format_before_they_do_anything(words):
    required = [each for each in COMMANDS[words].params if each.required]
    filled = [word for each in required for word in [*([each.opts[0]] * each.opts[0].startswith("-")), "x"]]

    refused = streamctl(*words, *filled, output="prometheus", expect=2)

    assert (refused.out, f"{' '.join(words)} has no metrics" in refused.err) == ("", True)
    assert all(name in refused.err for name in WITH_METRICS)


@pytest.mark.slow
def test_the_library_is_imported_only_for_this_format(workspace):
    workspace.declare("s")
    workspace.write("s", RECORDS)
    workspace.restore()
    script = "import sys; from streamctl.cli.main import run; run(sys.argv[1:])"
    script += "; sys.exit('prometheus_client' in sys.modules)"

    def imports(output):
        line = arguments("checkpoint", "show", state_dir=workspace.state, output=output)
        root = Path(__file__).parents[2]
        return subprocess.run(
            [sys.executable, "-c", script, *line], cwd=root, capture_output=True, check=False
        ).returncode

    assert (imports("json"), imports("prometheus")) == (0, 1)
