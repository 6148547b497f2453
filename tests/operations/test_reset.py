"""Reset against a real broker, with topics and commits made by hand."""

import pytest

import streamctl as api
from streamctl.errors import StaleError
from streamctl.state.lock import hold_lock
from tests.harness.application import unique
from tests.harness.cli import at_terminal, report, streamctl
from tests.harness.stores import snapshot


class Foo:
    """An application that has read its three input records into store `s`."""

    def __init__(self, client, state_dir):
        self.client, self.state_dir, self.id, self.input = client, state_dir, unique("foo"), unique("input")
        self.directory = state_dir / self.id
        client.create_topic(self.input)
        client.send(self.input, [("k", "v")] * 3)
        client.commit(self.id, {(self.input, 0): 3})
        self.changelog = self.create("s-changelog")
        self.add_store(self.id, "s")

    def add_store(self, application_id, name):
        (self.state_dir / application_id / "0_0" / "rocksdb" / name).mkdir(parents=True)

    def create(self, suffix):
        self.client.create_topic(f"{self.id}-{suffix}")
        return f"{self.id}-{suffix}"

    def flags(self, **flags):
        own = {"b": self.client.address, "application_id": self.id, "input_topics": self.input}
        return own | {"state_dir": self.state_dir, "execute": True} | flags

    def topics(self):
        return {topic for topic in self.client.topics() if topic.startswith(f"{self.id}-")}

    def everything(self):
        return self.topics(), self.client.commits(self.id), snapshot(self.state_dir)


@pytest.fixture
def foo(client, tmp_path):
    return Foo(client, tmp_path)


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
    assert done["offsets"] == [{"topic": foo.input, "partition": 0, "current": 3, "new": 0, "end": 3}]


def test_a_second_reset_succeeds_and_purge_leaves_no_backup(foo):
    streamctl("reset", **foo.flags())
    streamctl("reset", **foo.flags(purge=True))

    assert not list(foo.directory.rglob("0_0"))


def test_a_dry_run_shows_the_plan_and_changes_nothing(foo):
    before = foo.everything()

    plan = report("reset", **foo.flags(execute=None, dry_run=True))

    assert foo.everything() == before
    done = report("reset", **foo.flags())
    assert plan | {"dry_run": False} == done


def test_a_user_s_topic_that_is_named_like_a_changelog_survives(foo):
    read, named = foo.create("orders-changelog"), foo.create("users-changelog")
    foo.client.commit(foo.id, {(read, 0): 0})

    done = report("reset", **foo.flags(input_topics=f"{foo.input}, {named}"))

    assert foo.topics() == {read, named}
    assert f"commits that stay where they are: {read}" in done["warnings"][0]


@pytest.mark.parametrize("evidence", ["group", "directory"])
def test_the_topics_of_a_longer_id_survive(foo, evidence):
    theirs = {foo.create("bar-s-changelog"), foo.create("bar-x-repartition")}
    if evidence == "group":
        foo.client.commit(f"{foo.id}-bar", {(foo.input, 0): 1})
    else:
        foo.add_store(f"{foo.id}-bar", "s")

    streamctl("reset", **foo.flags())

    assert foo.topics() == theirs


def test_a_topic_that_a_shorter_id_has_a_store_for_survives(foo):
    foo.add_store(foo.id, "bar-s")
    foo.add_store(f"{foo.id}-bar", "t")
    theirs, _ = foo.create("bar-s-changelog"), foo.create("bar-t-changelog")

    streamctl("reset", **foo.flags(application_id=f"{foo.id}-bar"))

    assert foo.topics() == {foo.changelog, theirs}


@pytest.mark.parametrize("answer", ["keep_topic", "delete_topic"])
def test_a_topic_that_an_idle_sibling_could_own_needs_an_answer(foo, answer):
    doubtful = foo.create("bar-s-changelog")
    before = foo.everything()

    assert doubtful in streamctl("reset", expect=8, **foo.flags()).err
    assert foo.everything() == before
    streamctl("reset", **foo.flags(**{answer: doubtful}))
    assert foo.topics() == ({doubtful} if answer == "keep_topic" else set())


def test_a_changelog_that_another_group_reads_is_kept_with_a_warning(foo):
    foo.client.commit(unique("audit"), {(foo.changelog, 0): 0})

    assert "Kept for another group's sake" in streamctl("reset", **foo.flags()).err
    assert foo.topics() == {foo.changelog}


@pytest.mark.parametrize("mistake", ["application_id", "input_topics", "state_dir", "keep_topic"])
def test_a_mistyped_name_changes_nothing(foo, mistake):
    before = foo.everything()

    failed = streamctl("reset", expect=5, **foo.flags(**{mistake: "typo"}))

    assert failed.err.count("error:") == 1
    assert "typo" in failed.err
    assert foo.everything() == before
    assert not foo.client.commits("typo")


def test_a_first_deployment_has_nothing_to_reset(foo):
    new = unique("new")

    done = report("reset", **foo.flags(application_id=new, input_topics=f"{foo.input},absent", missing_ok=True))

    assert (done["offsets"], done["topics"], done["local"]) == ([], [], [])
    assert not foo.client.commits(new)


def test_a_held_lock_changes_nothing(foo):
    with hold_lock(foo.directory):
        before = foo.everything()
        assert "holds its lock" in streamctl("reset", expect=4, **foo.flags()).err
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
        plan = api.plan_reset(cluster, api.ResetRequest(application_id=foo.id, input_topics=[foo.input]))
        foo.client.delete_topic(foo.changelog)
        foo.client.create_topic(foo.changelog)
        before = foo.everything()
        with pytest.raises(StaleError):
            api.apply_reset(cluster, plan)

    assert foo.everything() == before


def test_a_failure_after_the_first_change_leaves_the_topics_and_a_rerun_finishes(foo):
    obstacle = foo.directory / ".streamctl" / "backup"
    obstacle.parent.mkdir()
    obstacle.write_text("a file where the backups go")

    assert "Run the same command again" in streamctl("reset", expect=9, **foo.flags()).err
    assert foo.topics() == {foo.changelog}
    obstacle.unlink()
    streamctl("reset", **foo.flags())
    assert not foo.topics()


@pytest.mark.parametrize(("typed", "code"), [("n\n", 1), ("\n", 1), ("y\n", 0)])
def test_at_a_terminal_it_shows_the_plan_and_asks(foo, typed, code):
    exit_code, shown = at_terminal("reset", typed=typed, **foo.flags(execute=None))

    assert exit_code == code
    assert shown.index("Would move 1 offset, delete 1 topic and clear 1 task") < shown.index("[y/N]")
    assert foo.topics() == ({foo.changelog} if code else set())
