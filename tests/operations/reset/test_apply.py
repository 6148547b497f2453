"""What a reset does, refuses and leaves."""

from pathlib import Path

import pytest

import streamctl as api
from streamctl.errors import StaleError
from streamctl.state.lock import hold_lock
from tests.harness.application import unique
from tests.harness.cli import at_terminal, report, streamctl


def test_offsets_topics_and_local_state_are_reset_and_the_rest_stays(foo):
    for suffix in (
        "x-repartition",
        "KTABLE-FK-JOIN-SUBSCRIPTION-RESPONSE-0000000014-topic",
        "j-subscription-response-topic",
    ):
        foo.create(suffix)
    output = foo.create("results")
    (foo.directory / "global").mkdir()
    (foo.directory / "kafka-streams-process-metadata").write_text("{}")

    done = report("reset", **foo.flags())

    assert foo.topics() == {output}
    assert foo.client.commits(foo.id) == {(foo.input, 0): 0}
    assert sorted(path.name for path in foo.directory.iterdir()) == [
        ".lock",
        ".streamctl",
        "kafka-streams-process-metadata",
    ]
    assert (foo.directory / ".streamctl" / "backup" / "0_0" / "rocksdb" / "s").is_dir()
    moved = {
        "topic": foo.input,
        "partition": 0,
        "current": 3,
        "new": 0,
        "end": 3,
        "reprocess": 3,
        "skip": 0,
        "note": None,
    }
    assert done["offsets"] == [moved]


def test_a_second_reset_succeeds_and_purge_leaves_no_backup(foo):
    streamctl("reset", **foo.flags())
    streamctl("reset", **foo.flags(purge=True))

    assert not list(foo.directory.rglob("0_0"))


def test_a_dry_run_shows_the_plan_and_changes_nothing(foo):
    before = foo.everything()

    plan = report("reset", **foo.flags(execute=None, dry_run=True))

    assert foo.everything() == before
    done = report("reset", **foo.flags())
    assert plan == done | {"dry_run": True, "saved_offsets": None}


@pytest.mark.parametrize("mistake", ["application_id", "input_topics", "state_dir", "keep_topic"])
def test_a_mistyped_name_changes_nothing(foo, mistake):
    before = foo.everything()

    failed = streamctl("reset", expect=5, **foo.flags(**{mistake: "typo"}))

    assert failed.err.count("error:") == 1
    assert "typo" in failed.err
    assert foo.everything() == before
    assert not foo.client.commits("typo")


def test_missing_ok_does_not_excuse_a_mistyped_input_of_an_application_that_has_run(foo):
    streamctl("reset", expect=5, **foo.flags(input_topics="typo", missing_ok=True))

    assert foo.topics() == {foo.changelog}


def test_a_first_deployment_has_nothing_to_reset(foo):
    new = unique("new")

    done = report("reset", **foo.flags(application_id=new, input_topics=f"{foo.input},absent", missing_ok=True))

    assert (done["offsets"], done["topics"], done["local"]) == ([], [], [])
    assert not foo.client.commits(new)


def test_a_held_lock_changes_nothing(foo):
    with hold_lock(foo.directory):
        before = foo.everything()
        assert "another process holds its lock" in streamctl("reset", expect=4, **foo.flags()).err
        assert foo.everything() == before


def test_a_linked_task_directory_is_unlinked_and_not_emptied(foo, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "precious").touch()
    (foo.directory / "1_0").symlink_to(elsewhere)

    streamctl("reset", **foo.flags(purge=True))

    assert (elsewhere / "precious").exists()
    assert not (foo.directory / "1_0").is_symlink()


def test_a_topic_made_anew_since_the_plan_is_not_deleted(foo):
    with api.open_cluster(api.Connection(foo.client.address)) as cluster:
        plan = api.plan_reset(cluster, api.ResetRequest(application_id=foo.id, input_topics={foo.input: None}))
        foo.client.delete_topic(foo.changelog)
        foo.client.create_topic(foo.changelog)
        before = foo.everything()
        with pytest.raises(StaleError):
            api.apply_reset(cluster, plan)

    assert foo.everything() == before


@pytest.mark.parametrize("flags", [{}, {"delete_group": True}])
def test_a_rerun_finishes_what_a_failure_left_and_does_not_shift_twice(foo, flags):
    obstacle = foo.directory / ".streamctl" / "backup"
    obstacle.parent.mkdir()
    obstacle.write_text("a file where the backups go")

    failed = streamctl("reset", expect=9, **foo.flags(shift_by=-1, **flags))
    assert "Left to do: clear the local state, delete the topics" in failed.err
    assert (foo.topics(), foo.client.commits(foo.id)) == ({foo.changelog}, {(foo.input, 0): 2})
    obstacle.unlink()
    done = report("reset", **foo.flags(shift_by=-1, **flags))

    assert (foo.topics(), foo.client.commits(foo.id)) == (set(), {(foo.input, 0): 2})
    assert Path(done["saved_offsets"]).read_text() == f"{foo.input},0,3\n"
    streamctl("reset", **foo.flags(shift_by=-1))
    assert foo.client.commits(foo.id) == {(foo.input, 0): 1}


def test_a_rerun_that_finds_the_topics_gone_offers_no_way_back(foo):
    (foo.directory / ".streamctl").mkdir()
    (foo.directory / ".streamctl" / "backup").touch()
    streamctl("reset", expect=9, **foo.flags())
    foo.client.delete_topic(foo.changelog)
    (foo.directory / ".streamctl" / "backup").unlink()

    done = report("reset", **foo.flags())

    assert (done["irreversible"], done["undo"]) == (True, [])


def test_the_way_back_names_what_it_cannot_restore_and_repeats_no_secret(foo):
    foo.client.add_partitions(foo.input, 2)

    done = streamctl("reset", **foo.flags(offsets_only=True, command_property="basic.auth.user.info=me:hunter2")).out

    assert f"The offsets of {foo.input}-1 cannot be put back" in done
    assert "Add the same -X settings" in done
    assert "hunter2" not in done


@pytest.mark.parametrize(("typed", "code"), [("n\n", 1), ("\n", 1), ("y\n", 0)])
def test_at_a_terminal_it_shows_the_plan_and_asks(foo, typed, code):
    exit_code, shown = at_terminal("reset", typed=typed, **foo.flags(execute=None))

    assert exit_code == code
    assert shown.index("Would move 1 offset, delete 1 topic and clear 1 task") < shown.index("[y/N]")
    assert foo.topics() == ({foo.changelog} if code else set())
