"""Which topics a reset deletes."""

import pytest

from tests.harness.application import unique
from tests.harness.cli import report, streamctl


def test_a_user_s_topic_that_is_named_like_a_changelog_survives(foo):
    read, named = foo.create("orders-changelog"), foo.create("users-changelog")
    foo.client.commit(foo.id, {(read, 0): 0})

    done = report("reset", **foo.flags(input_topics=f"{foo.input}, {named}"))

    assert foo.topics() == {read, named}
    assert f"does not move the committed offsets of these inputs: {read}-0" in done["warnings"][0]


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
    plan = report("reset", expect=8, **foo.flags(execute=None, save_plan="plan.json"))
    assert ([each["action"] for each in plan["topics"]], plan["error"]["code"]) == (["doubtful", "delete"], "undecided")
    assert foo.everything() == before
    streamctl("reset", **foo.flags(**{answer: doubtful}))
    assert foo.topics() == ({doubtful} if answer == "keep_topic" else set())


def test_a_changelog_that_another_group_reads_is_kept_with_a_warning(foo):
    foo.client.commit(unique("audit"), {(foo.changelog, 0): 0})

    assert "kept because another consumer group reads them" in streamctl("reset", **foo.flags()).err
    assert foo.topics() == {foo.changelog}


def topology_of(foo, stores="s", source=None, loop="by-user-repartition"):
    path = foo.state_dir.with_name("topology.txt")
    path.write_text(
        f"Sub-topology: 0\n Source: a (topics: [{source or foo.input}])\n --> p\n Processor: p (stores: [{stores}])\n"
        f" --> k\n <-- a\n Sink: k (topic: {loop})\n <-- p\n"
        f"Sub-topology: 1\n Source: b (topics: [{loop}])\n --> none\n"
    )
    return path


def test_without_evidence_the_name_suffices_unless_strict(foo):
    dashed = foo.create("order-counts-changelog")

    assert "--strict requires more" in streamctl("reset", expect=8, **foo.flags(state_dir=None, strict=True)).err
    done = report("reset", **foo.flags(state_dir=None))

    assert {each["topic"]: each["reason"] for each in done["topics"]} == dict.fromkeys(
        [dashed, foo.changelog], "only its name matches the application"
    )
    assert all(each["size"] == 0 for each in done["topics"])


def test_a_topology_is_evidence_for_and_against(foo):
    source, stranger = foo.create("users-changelog"), foo.create("bar-s-changelog")
    foo.create("in-memory-changelog")
    foo.create("by-user-repartition")
    flags = foo.flags(state_dir=None, strict=True, topology=topology_of(foo, "s, in-memory, users", source))

    refused = streamctl("reset", expect=8, **flags).err
    assert [line.split(":")[0].strip() for line in refused.splitlines()[1:-1]] == [stranger]
    streamctl("reset", keep_topic=stranger, **flags)
    assert foo.topics() == {source, stranger}


def test_a_source_topic_that_serves_as_a_changelog_is_known_from_the_layout_or_the_state(foo, workspace):
    source = foo.create("users-changelog")
    workspace.declare("table", logged=None, source_topic=source)
    by_layout = report("reset", **foo.flags(state_dir=None, layout=workspace.layout, execute=None, dry_run=True))
    (foo.directory / "0_0" / ".checkpoint").write_text(f"0\n1\n{source} 0 5\n")

    assert {each["topic"]: each["action"] for each in by_layout["topics"]}[source] == "keep"
    assert "not an internal topic" in streamctl("reset", expect=2, **foo.flags(delete_topic=source)).err
    for _ in range(2):  # The second run finds the state gone.
        streamctl("reset", **foo.flags(purge=True))
        assert foo.topics() == {source}


def test_internal_topics_narrows_and_is_checked_before_any_change(foo):
    other, theirs = foo.create("t-changelog"), foo.create("bar-s-changelog")
    foo.client.commit(f"{foo.id}-bar", {(foo.input, 0): 1})
    before = foo.everything()

    for topic, code in ((f"{foo.id}-typo-changelog", 5), (foo.input, 2), (theirs, 8)):
        streamctl("reset", expect=code, **foo.flags(internal_topics=topic))
    assert foo.everything() == before
    streamctl("reset", **foo.flags(internal_topics=other))
    assert foo.topics() == {foo.changelog, theirs}


def test_all_input_topics_come_from_the_commits_and_the_topology(foo):
    unread, loop = unique("unread"), foo.create("by-user-repartition")
    foo.client.create_topic(unread)
    foo.client.commit(foo.id, {(loop, 0): 0})
    flags = foo.flags(input_topics=None, all_input_topics=True, execute=None, dry_run=True)

    assert [each["topic"] for each in report("reset", **flags)["offsets"]] == [foo.input]
    with_topology = report("reset", topology=topology_of(foo, source=unread), **flags)
    assert [each["topic"] for each in with_topology["offsets"]] == [foo.input, unread]
