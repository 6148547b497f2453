"""The topology changes between two deployments. What the real application then computes judges the advice."""

import re
import shutil

import pytest

from tests.harness.application import Application
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.starts import MODES, Advice, describe, judged

AMOUNTS = [Sent("ann", str(100 * n)) for n in range(10)]
DELETES = re.compile(r"--delete|--purge|--local-only|\brm\b|\bdelete\b", re.IGNORECASE)


def generated(number):
    return f"KSTREAM-AGGREGATE-STATE-STORE-{number:010}"


def deployed(client, home, steps, topics=("orders",), mode="at-least-once"):
    app = Application(client, home, "4.4", "Totals", settings={"sample.totals": steps} | MODES[mode])
    app.create_inputs(1, dict.fromkeys(["orders", *topics]))
    for topic in topics:
        client.send(app.topic(topic), AMOUNTS)
    app.process()
    return app


def changed(app, steps):
    app.settings["sample.totals"] = steps
    return describe(app)


def after_one_more(app, topic="orders"):
    """The newest result of each aggregation, once the present topology has processed an amount of 7."""
    app.client.send(app.topic(topic), [Sent("ann", "7")])
    app.process()
    return dict(app.results())


def from_ci(app, topology, **flags):
    return Advice(app, topology=topology, **only_the_cluster(app) | flags)


def only_the_cluster(app):
    return {"command_config": None, "kafka_version": None, "b": app.client.address, "application_id": app.id}


def everywhere(app, topology):
    """What doctor says on the host, once it has the same problems in CI and deletes nothing in either place."""
    on_host, in_ci = Advice(app, topology=topology), from_ci(app, topology)
    of_the_directory = {each for each in problems(on_host) if each[0] == "store-missing"}
    assert (problems(in_ci), in_ci.code) == (problems(on_host) - of_the_directory, on_host.code)
    assert not [each for each in on_host.findings + in_ci.findings if DELETES.search(each["fix"])]
    return on_host


def problems(advice):
    return {(each["check"], each["store"]) for each in advice.findings if each["effect"] != "warning"}


@pytest.fixture(scope="module")
def unnamed(client, tmp_path_factory):
    """No test deploys it again."""
    return deployed(client, tmp_path_factory.mktemp("unnamed"), "total,count")


@pytest.fixture(scope="module")
def named(client, tmp_path_factory):
    return deployed(client, tmp_path_factory.mktemp("named"), "total=totals,count=counts")


def test_a_filter_before_unnamed_aggregations_loses_their_state_unless_the_fix_is_followed(client, tmp_path):
    app = deployed(client, tmp_path, "total,count")
    assert dict(app.results()) == {"total": "4500", "count": "10"}

    advice = everywhere(app, changed(app, "filter,total,count"))

    assert (problems(advice), advice.code) == ({("state-lost", generated(1)), ("state-lost", generated(3))}, 3)
    assert advice.tasks["0_0"]["check"] == "state-lost"
    assert app.changelog(generated(1)) in advice.finding("state-lost")["reason"]
    names = re.findall(r'Materialized.as\("(.+?)"\) for the operator of ([\w-]+)', advice.finding("state-lost")["fix"])
    assert names == [(generated(1), generated(2)), (generated(3), generated(4))]
    assert everywhere(app, changed(app, f"filter,total={names[0][0]},count={names[1][0]}")).code == 0
    assert after_one_more(app) == {"total": "4507", "count": "11"}

    topology = changed(app, "filter,total,count")
    assert after_one_more(app) == {"total": "7", "count": "1"}
    afterwards = everywhere(app, topology)
    assert (afterwards.code, afterwards.found()["orphaned-topic"]) == (0, "warning")

    rolled_back = everywhere(app, changed(app, "total,count"))
    assert problems(rolled_back) == {("state-lost", generated(2)), ("state-lost", generated(4))}


def test_a_shift_by_the_distance_between_two_stores_hands_one_the_state_of_the_other(client, tmp_path):
    app = deployed(client, tmp_path, "total,count")

    advice = everywhere(app, changed(app, "filter,filter,total,count"))

    assert problems(advice) == {("state-lost", generated(1)), ("state-inherited", generated(3))}
    assert generated(5) in advice.finding("state-inherited")["reason"]
    assert after_one_more(app) == {"total": "17", "count": "1"}


def test_removing_the_first_of_two_unnamed_aggregations_hands_its_state_to_the_second(client, tmp_path):
    app = deployed(client, tmp_path, "total,count")
    topology, layout = changed(app, "count"), tmp_path / "layout.toml"
    layout.write_text(f'version = 1\nignore = ["{generated(3)}"]')

    assert problems(everywhere(app, topology)) == {("state-inherited", generated(1))}
    assert from_ci(app, topology, layout=layout).code == 0
    assert after_one_more(app)["count"] == "4501"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("total,count", set()),
        ("total,count,filter", set()),
        ("total,count,overall=overall", set()),
        ("total,count,overall", set()),
        ("total,filter,count", {("state-lost", generated(3))}),
        ("total,count=counts", {("state-lost", generated(3))}),
        ("filter,overall", {("state-inherited", generated(3))}),
        ("unlogged,total,count", {("state-inherited", generated(1)), ("state-inherited", generated(3))}),
    ],
)
def test_only_a_change_that_can_cost_unnamed_stores_their_state_is_a_problem(unnamed, steps, expected):
    advice = everywhere(unnamed, changed(unnamed, steps))

    assert problems(advice) == expected
    assert advice.code == (3 if expected else 0)


def test_a_renamed_store_is_a_problem_that_can_be_waived_and_needs_no_cluster(named):
    topology = changed(named, "total=sums,count=counts")

    advice = everywhere(named, topology)

    assert problems(advice) == {("state-lost", "totals")}
    assert "no state yet: sums" in advice.finding("state-lost")["reason"]
    assert from_ci(named, topology, ignore="state-lost").code == 0
    offline = {"command_config": None, "state_dir": named.state_dir, "processing_guarantee": "at_least_once"}
    document = report("doctor", **offline, kafka_version="4.4", topology=topology, expect=3)
    assert document["findings"][0]["check"] == "state-lost"


def test_a_changelog_that_was_created_in_advance_does_not_hide_a_rename(named):
    named.client.create_topic(named.changelog("early"), 1, {"cleanup.policy": "compact"})

    advice = everywhere(named, changed(named, "total=early,count=counts"))
    named.client.delete_topic(named.changelog("early"))

    assert problems(advice) == {("state-lost", "totals")}


def test_a_store_that_was_removed_with_nothing_new_beside_it_is_a_warning(named):
    advice = everywhere(named, changed(named, "filter,total=totals"))

    assert (advice.found(), advice.code) == ({"orphaned-store": "warning", "orphaned-topic": "warning"}, 0)


def test_the_changelog_of_an_application_with_a_longer_id_is_no_lost_state(named):
    other = f"{named.id}-eu"
    named.client.create_topic(f"{other}-totals-changelog")
    named.client.send(f"{other}-totals-changelog", AMOUNTS)
    named.client.commit(other, {(named.output, 0): 0})

    assert everywhere(named, changed(named, "total=totals,count=counts,overall=overall")).found() == {}


def test_a_changed_application_id_is_told_from_a_first_deployment_and_from_a_typo(named, tmp_path):
    topology, moved = changed(named, "total=totals,count=counts"), f"v2{named.id}"

    in_ci = from_ci(named, topology, application_id=moved)
    on_host = Advice(named, topology=topology, application_id=moved, missing_ok=True)

    assert problems(in_ci) == problems(on_host) == {("application-id-changed", None)}
    assert f"application.id={named.id}" in in_ci.finding("application-id-changed")["fix"]
    unrelated = tmp_path / "unrelated.txt"
    unrelated.write_text(topology.read_text().replace(named.topic("orders"), named.output))
    flags = only_the_cluster(named) | {"application_id": moved, "topology": unrelated}
    assert "--missing-ok" in streamctl("doctor", **flags, expect=5).err
    assert report("doctor", **flags, missing_ok=True)["findings"] == []


def test_without_a_state_directory_it_says_what_it_has_not_checked(named, tmp_path):
    topology = changed(named, "total=totals,count=counts")
    elsewhere = {"command_config": named.properties(tmp_path / "none"), "kafka_version": "4.4", "topology": topology}

    assert "--cluster-only" in streamctl("doctor", **elsewhere, expect=5).err
    advice = Advice(named, tmp_path / "none", topology=topology, cluster_only=True)

    assert (advice.code, advice.document["cluster_only"], advice.tasks) == (0, True, {})
    assert advice.left_out("offset-missing") == advice.left_out("behind-log-start") == "--state-dir"
    assert "against the cluster alone" in streamctl("doctor", **only_the_cluster(named), topology=topology).out
    streamctl("doctor", **only_the_cluster(named), expect=2)
    streamctl("doctor", **only_the_cluster(named), topology=topology, max_replay=5, expect=2)


def test_an_empty_state_directory_replays_everything(named, tmp_path):
    (tmp_path / named.id).mkdir()
    (tmp_path / named.id / ".lock").touch()

    over, within = (Advice(named, tmp_path, max_replay=limit) for limit in (19, 20))

    assert (over.found(), within.code) == ({"max-replay": "slow"}, 0)
    assert "a task in" in within.left_out("offset-missing")


def test_a_store_whose_only_directory_is_lost_shows_as_not_checked(named, tmp_path):
    topology = changed(named, "total=totals,count=counts")
    state_dir = shutil.copytree(named.state_dir, tmp_path / "state")
    assert Advice(named, state_dir, topology=topology).left_out("store-missing") == ""

    shutil.rmtree(state_dir / named.id / "0_0" / "rocksdb" / "counts")

    assert "--topology, to find the tasks of counts" in Advice(named, state_dir).left_out("store-missing")
    assert "whether counts is in memory" in Advice(named, state_dir, topology=topology).left_out("store-missing")


def test_records_in_a_repartition_topic_that_is_renamed_are_never_processed(client, tmp_path):
    app = deployed(client, tmp_path, "overall", mode="exactly-once")
    topic = f"{app.id}-{generated(2)}-repartition"
    client.transact({topic: [Sent("all", "1")]}, commit=False)
    shifted = changed(app, "filter,overall")
    assert "unprocessed-records" not in everywhere(app, shifted).found()
    client.transact({topic: [Sent("all", "1000"), Sent("all", "2000")]}, commit=True)

    advice, removed = everywhere(app, shifted), everywhere(app, changed(app, "filter"))

    assert advice.found()["unprocessed-records"] == "risk"
    assert f"{topic} holds 2 records" in advice.finding("unprocessed-records")["reason"]
    assert (removed.found()["unprocessed-records"], removed.code) == ("warning", 0)
    assert everywhere(app, changed(app, f"filter,overall={generated(2)}")).code == 0
    assert after_one_more(app) == {"overall": "7507"}


def test_a_sub_topology_with_a_new_number_replays_its_changelogs_and_loses_stores_without_one(client, tmp_path):
    app = deployed(client, tmp_path, "from=stock,total=totals,unlogged=cache", ["stock", "prices"])
    topology = changed(app, "from=prices,from=stock,total=totals,unlogged=cache")
    assert "max-replay" in Advice(app, topology=topology, max_replay=9).found()

    advice = Advice(app, topology=topology)

    assert (problems(advice), advice.found()["store-moved"]) == ({("state-lost", "cache")}, "warning")
    with app.running() as instance:
        assert (advice.tasks["2_0"]["records"], instance.ask("replayed")) == (10, {"totals": 10})
    assert after_one_more(app, "stock") == {"total": "4507", "unlogged": "7"}
    assert Advice(app, topology=topology).code == 0


def test_unnamed_aggregations_of_two_topics_that_change_places_swap_their_state(client, tmp_path):
    app = deployed(client, tmp_path, "from=stock,total,from=prices,count", ["stock", "prices"])
    assert judged(app, topology=describe(app)).code == 0

    advice = Advice(app, topology=changed(app, "from=prices,count,from=stock,total"))

    assert problems(advice) == {("state-inherited", generated(2)), ("state-inherited", generated(5))}
    assert after_one_more(app, "stock")["total"] == "17"


def test_commits_that_have_expired_have_the_input_counted_twice(client, tmp_path):
    app = deployed(client, tmp_path, "total=totals")
    client.admin.delete_consumer_groups([app.id])[app.id].result()

    advice = Advice(app)

    assert (advice.found(), advice.code) == ({"commits-missing": "risk"}, 3)
    assert after_one_more(app) == {"total": "9007"}
