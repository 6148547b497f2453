"""Targets, saved plans, and the ways back."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.harness import jars
from tests.harness.application import unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.logs import Workspace
from tests.harness.ports import free_ports
from tests.harness.registry import running_registry
from tests.harness.waiting import wait_for


@pytest.fixture
def pair(foo):
    """A second input. Its partition 0 has records 2 to 5 and a commit at 4; partition 1 is empty."""
    topic = unique("pair")
    foo.client.create_topic(topic, 2)
    foo.client.send(topic, [Sent("k", "v", partition=0)] * 6)
    foo.client.delete_records(topic, 0, 2)
    foo.client.commit(foo.id, {(topic, 0): 4})
    return topic


def planned(foo, **flags):
    return report("reset", **foo.flags(execute=None, dry_run=True, **flags))


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (
            {"by_duration": "PT1H"},
            [(2, 2, 0, None), (0, None, None, "no record at or after that time, so moved to the end")],
        ),
        ({"to_offset": -1}, [(2, 2, 0, "-1 is before the start"), (0, None, None, "-1 is before the start")]),
        (
            {"shift_by": 9},
            [
                (6, 0, 2, "13 is beyond the end"),
                (0, None, None, "no commit, so shifted from the end; 9 is beyond the end"),
            ],
        ),
    ],
)
def test_the_plan_shows_clamps_fallbacks_and_what_is_reprocessed_or_skipped(foo, pair, target, expected):
    plan = planned(foo, input_topics=pair, **target)

    assert [(each["new"], each["reprocess"], each["skip"], each["note"]) for each in plan["offsets"]] == expected
    assert f"not move the committed offsets of these inputs: {foo.input}-0" in plan["warnings"][0]
    assert f"{pair}-0 have expired" in plan["warnings"][1]


PARTIAL = "The state would be rebuilt from only part of the input"


@pytest.mark.parametrize(
    "target",
    [
        {"shift_by": 1},
        {"shift_by": -2},
        {"to_latest": True},
        {"to_offset": 1},
        {"to_datetime": "2100-01-01T00:00:00Z"},
        {"from_file": "offsets.csv"},
        {"input_topics": None},
    ],
    ids=str,
)
def test_the_plan_says_when_the_state_would_be_rebuilt_from_part_of_the_input(foo, target):
    Path("offsets.csv").write_text(f"{foo.input},0,2\n")
    streamctl("reset", **foo.flags(execute=None, save_plan="plan.json", **target))

    for plan in (planned(foo, **target), report("reset", b=foo.client.address, plan="plan.json", dry_run=True)):
        (warning,) = [each for each in plan["warnings"] if PARTIAL in each]
        assert "--offsets-only" in warning
        assert (plan["unread_input"], plan["irreversible"]) == ([f"{foo.input}-0"], True)


def test_the_plan_raises_no_such_alarm_when_all_input_is_read_or_the_state_stays(foo):
    whole = [{}, {"shift_by": -9}, {"by_duration": "PT1H"}]
    for flags in (*whole, {"shift_by": 1, "offsets_only": True}, {"to_latest": True, "keep_topic": foo.changelog}):
        plan = planned(foo, **flags)
        assert (plan["warnings"], plan["unread_input"], plan["irreversible"]) == ([], [], flags in whole)


def test_offsets_that_compaction_has_emptied_are_no_unread_input(foo):
    topic = unique("compacted")
    eager = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    foo.client.create_topic(topic, config=eager)

    def is_compacted():
        foo.client.send(topic, [("k", "v")])
        return foo.client.read(topic)[0].offset() > 0

    wait_for(is_compacted, "the cleaner")
    foo.client.configure(topic, {"cleanup.policy": "delete"})
    plan = planned(foo, input_topics=f"{foo.input},{topic}", by_duration="PT1H")

    assert max(each["new"] for each in plan["offsets"]) > 0
    assert plan["unread_input"] == []


def test_a_shift_with_no_commit_to_count_from_says_what_it_skips(foo):
    foo.client.create_topic(topic := unique("new"))
    foo.client.send(topic, [("k", "v")] * 5)
    flags = {"input_topics": f"{foo.input},{topic}", "shift_by": 1, "offsets_only": True}

    (warning,) = planned(foo, **flags)["warnings"]
    from_start = planned(foo, command_property="consumer.auto.offset.reset=earliest", **flags)

    assert f"{topic}-0 have no commit, so --shift-by counts from their end" in warning
    assert (from_start["warnings"], from_start["offsets"][1]["new"]) == ([], 1)


def test_only_the_application_s_own_lines_of_an_export_count(foo):
    Path("offsets.csv").write_text(f"{foo.id},{foo.input},0,1\naudit,{foo.input},0,2\naudit,other,0,2\n")

    streamctl("reset", **foo.flags(application_id=None, input_topics=None, offsets_only=True, from_file="offsets.csv"))

    assert foo.client.commits(foo.id) == {(foo.input, 0): 1}


def test_what_kafka_s_own_tools_export_and_print_is_read(foo):
    audit, cluster = unique("audit"), ["--bootstrap-server", foo.client.address]
    foo.client.commit(foo.id, {(foo.input, 0): 2})
    foo.client.commit(audit, {(foo.input, 0): 0})
    *java, resetter = jars.resetter_command()
    groups = ["org.apache.kafka.tools.consumer.group.ConsumerGroupCommand", "--group", foo.id, "--group", audit]
    shifting = [*groups, "--reset-offsets", "--topic", foo.input, "--shift-by", "-1", "--dry-run"]

    for expected, tool in (
        (2, [*groups, "--describe"]),
        (1, shifting),
        (1, [*shifting, "--export"]),
        (3, ["org.apache.kafka.tools.GetOffsetShell", "--topic", foo.input]),
        (0, [resetter, "--application-id", foo.id, "--input-topics", foo.input, "--dry-run"]),
    ):
        command = [*jars.JAVA, *java[-2:], *tool, *cluster]
        Path("printed").write_bytes(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        plan = planned(foo, input_topics=None, offsets_only=True, from_file="printed")
        assert [(each["topic"], each["new"]) for each in plan["offsets"]] == [(foo.input, expected)], tool


def test_partitions_can_be_named(foo, pair):
    plan = planned(foo, input_topics=f"{pair}:1,{foo.input}")

    assert [(each["topic"], each["partition"]) for each in plan["offsets"]] == [(foo.input, 0), (pair, 1)]
    assert f"not move the committed offsets of these inputs: {pair}-0" in plan["warnings"][0]
    assert "no partition 2" in streamctl("reset", expect=5, **foo.flags(input_topics=f"{pair}:0,2")).err


@pytest.mark.parametrize(
    "flags",
    [
        {"to_latest": True, "shift_by": 1},
        {"to_latest": True, "input_topics": None},
        {"offsets_only": True, "delete_group": True},
        {"delete_subjects": True},
        {"task": "0_0"},
        {"dry_run": True},
        {"internal_topics": ""},
        {"input_topics": ","},
    ],
)
def test_flags_that_contradict_each_other_change_nothing(foo, flags):
    before = foo.everything()

    streamctl("reset", expect=2, **foo.flags(**flags))

    assert foo.everything() == before


def test_offsets_only_deletes_nothing_and_the_saved_offsets_undo_it(foo, pair):
    commits = foo.client.commits(foo.id)

    saved = report("reset", **foo.flags(offsets_only=True, input_topics=f"{foo.input},{pair}:0"))["saved_offsets"]

    assert Path(saved).parent == Path.cwd()
    assert foo.client.commits(foo.id) == {(foo.input, 0): 0, (pair, 0): 2}
    assert f"no line for {pair}-1" in streamctl("reset", expect=2, **foo.flags(from_file=saved, input_topics=pair)).err
    again = report("reset", **foo.flags(offsets_only=True, input_topics=None, from_file=saved))["saved_offsets"]
    assert (foo.client.commits(foo.id), foo.topics()) == (commits, {foo.changelog})
    assert again != saved
    assert (foo.directory / "0_0").is_dir()


def test_the_way_back_also_moves_a_repartition_topic_and_single_partitions(foo, pair):
    foo.client.send(loop := foo.create("x-repartition"), [("k", "v")])
    foo.client.commit(foo.id, {(loop, 0): 0})
    commits = foo.client.commits(foo.id)

    done = report("reset", **foo.flags(offsets_only=True, input_topics=f"{loop},{pair}:0", shift_by=1))
    assert foo.client.commits(foo.id) == commits | {(loop, 0): 1, (pair, 0): 5}
    streamctl(*shlex.split(*done["undo"])[1:])

    assert foo.client.commits(foo.id) == commits


def test_nothing_is_reset_if_the_old_offsets_cannot_be_saved(foo):
    Path("file").touch()

    assert "--offsets-dir" in streamctl("reset", expect=2, **foo.flags(offsets_dir="file/below")).err
    assert (foo.client.commits(foo.id), foo.topics()) == ({(foo.input, 0): 3}, {foo.changelog})


def test_a_backup_inside_the_state_that_is_cleared_is_refused(foo):
    assert (
        "is inside the local state"
        in streamctl("reset", expect=2, **foo.flags(backup_dir=foo.directory / "0_0" / "b")).err
    )


@pytest.mark.parametrize("is_named", [True, False])
def test_a_repartition_topic_in_the_offsets_file_is_still_deleted(foo, is_named):
    loop = foo.create("x-repartition")
    Path("offsets.csv").write_text(f"{foo.input},0,1\n{loop},0,0\n")

    streamctl("reset", **foo.flags(from_file="offsets.csv", input_topics=foo.input if is_named else None))

    assert (foo.topics(), foo.client.commits(foo.id)) == (set(), {(foo.input, 0): 1})


def test_a_backup_of_the_changelogs_restores_what_they_held(foo, tmp_path):
    client, space = foo.client, Workspace(tmp_path / "space")
    client.send(foo.changelog, [("expired", "1"), ("a", "1"), ("b", "1")], {"linger.ms": 50})
    client.delete_records(foo.changelog, 0, 1)
    client.transact({foo.changelog: [("a", "aborted")]}, commit=False)
    client.transact({foo.changelog: [("b", None), ("c", "2")]}, commit=True)
    foo.create("empty-changelog")

    done = streamctl("reset", **foo.flags(backup_dir=tmp_path / "backup")).out

    assert "To put the state and the offsets back: streamctl rollback" in done
    assert len(list((tmp_path / "backup").glob("*.csv"))) == 1
    space.declare("s")
    space.declare("empty")
    assert not space.restore(from_log_dir=tmp_path / "backup", application_id=foo.id)["warnings"]
    assert space.pairs("s") == [("a", "1"), ("c", "2")]
    foo.create("s-changelog")
    assert "already holds another log" in streamctl("reset", expect=2, **foo.flags(backup_dir=tmp_path / "backup")).err


def test_deleting_the_group_keeps_the_commits_that_are_not_moved(foo, pair):
    streamctl("reset", **foo.flags(delete_group=True))

    assert foo.client.commits(foo.id) == {(foo.input, 0): 0, (pair, 0): 4}


def test_subjects_are_listed_and_deleted_on_request(foo, tmp_path):
    join = foo.create("j-subscription-registration-topic")
    foo.create("subjectless-changelog")
    own, others = {f"{foo.changelog}-value", f"{join}-pk-key"}, {f"{foo.input}-value", f"{foo.id}-results-value"}
    with running_registry(tmp_path) as registry:
        for subject in own | others:
            registry.register(subject)
        flags = {"delete_topic": join, "command_property": f"schema.registry.url={registry.url}"}

        assert {(each["subject"], each["action"]) for each in planned(foo, **flags)["subjects"]} == {
            (each, "keep") for each in own
        }
        streamctl("reset", **foo.flags(execute=None, save_plan="plan.json", delete_subjects=True, **flags))
        streamctl("reset", b=foo.client.address, plan="plan.json", execute=True, expect=2)
        for _ in range(2):
            streamctl("reset", b=foo.client.address, plan="plan.json", execute=True, schema_registry=registry.url)
            assert registry.subjects() == others


def test_a_registry_that_is_down_stops_only_a_reset_that_needs_it(foo):
    url = f"http://user:hunter2@127.0.0.1:{free_ports(1)[0]}"

    refused = streamctl(
        "reset", expect=6, debug=True, **foo.flags(schema_registry=url, delete_subjects=True, timeout="3s")
    )
    assert foo.topics() == {foo.changelog}
    done = streamctl("reset", **foo.flags(schema_registry=url, timeout="3s"))

    assert "does not list the deleted topics' subjects" in done.err
    assert "hunter2" not in refused.err + done.err


def save(foo, **flags):
    before = foo.everything()
    streamctl("reset", **foo.flags(execute=None, save_plan="plan.json", **flags))
    assert foo.everything() == before
    return {"b": foo.client.address, "plan": "plan.json", "execute": True}


def test_a_saved_plan_is_applied_exactly_and_can_be_repeated(foo):
    applying = save(foo, to_latest=True)
    foo.client.send(foo.input, [("later", "v")])
    foo.client.commit(foo.id, {(foo.input, 0): 1})

    for _ in range(2):
        streamctl("reset", **applying)
        assert (foo.client.commits(foo.id), foo.topics()) == ({(foo.input, 0): 3}, set())
    assert not (foo.directory / "0_0").exists()
    assert "cannot be combined with --purge" in streamctl("reset", purge=True, expect=2, **applying).err


def test_the_command_that_is_printed_with_a_saved_plan_applies_it(foo):
    shown = streamctl("reset", **foo.flags(execute=None, save_plan="my plan.json")).out

    streamctl(*shlex.split(shown.partition("To apply it: streamctl ")[2].splitlines()[0]))

    assert (foo.client.commits(foo.id), foo.topics()) == ({(foo.input, 0): 0}, set())


def _recreate(foo, topic):
    foo.client.delete_topic(topic)
    foo.client.create_topic(topic)


def _edit(**fields):
    Path("plan.json").write_text(json.dumps(json.loads(Path("plan.json").read_text()) | fields))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda foo: _edit(cluster_id="elsewhere"), "made for cluster elsewhere"),
        (lambda foo: _recreate(foo, foo.changelog), "deleted and created again"),
        (lambda foo: _recreate(foo, foo.input), "deleted and created again"),
        (lambda foo: foo.create("new-changelog"), "new internal topics"),
        (lambda foo: foo.client.delete_topic(foo.changelog), "no longer exists"),
        (lambda foo: foo.client.commit(unique("audit"), {(foo.changelog, 0): 0}), "must now be kept"),
        (lambda foo: foo.client.delete_records(foo.input, 0, 2), "offset 1 of"),
        (lambda foo: foo.client.commit(foo.id, {(foo.input, 0): 2}), "from which --shift-by counted have moved"),
        (lambda foo: foo.client.add_partitions(foo.input, 2), "had 1 partition, and now has 2"),
        (lambda foo: foo.client.commit(foo.id, {(foo.create("more"), 0): 0}), "now also reads"),
    ],
)
def test_a_stale_plan_changes_nothing(foo, change, reason):
    applying = save(foo, shift_by=-2)
    change(foo)
    before = foo.everything()

    assert reason in streamctl("reset", expect=8, **applying).err
    assert foo.everything() == before
