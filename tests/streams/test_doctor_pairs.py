"""doctor with the descriptions of both versions. What the real application then computes judges the findings."""

import re
import shlex

import pytest

from tests.harness.cli import streamctl
from tests.harness.starts import Advice, describe
from tests.streams.test_doctor_topology import (
    after_one_more,
    changed,
    deployed,
    from_ci,
    generated,
    only_the_cluster,
    problems,
)


def command_in(finding):
    return shlex.split(re.search("`(streamctl rename-store .*?)`", finding["fix"])[1])[2:]


@pytest.fixture(scope="module")
def unnamed(client, tmp_path_factory):
    """No test deploys it again."""
    app = deployed(client, tmp_path_factory.mktemp("unnamed"), "total,count,from=stock,overall", ["orders", "stock"])
    app.old = describe(app)
    return app


def test_from_the_cluster_alone_only_both_descriptions_show_that_two_operators_have_swapped_names(client, tmp_path):
    app = deployed(client, tmp_path, "from=stock,total,from=prices,count", ["stock", "prices"])
    old, new = describe(app), changed(app, "from=prices,count,from=stock,total")
    assert from_ci(app, new).code == from_ci(app, old, from_topology=old).code == 0

    advice = from_ci(app, new, from_topology=old)

    assert problems(advice) == {("state-inherited", generated(2)), ("state-inherited", generated(5))}
    assert f"operator now has store {generated(5)}, because" in advice.finding("state-inherited")["reason"]
    assert command_in(advice.finding("state-inherited")) == [
        *("--bootstrap-server", client.address, "--application-id", app.id),
        *("--from-topology", str(old), "--topology", str(new), "--execute"),
    ]
    assert after_one_more(app, "stock")["total"] == "17"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("total,count,from=stock,overall,filter", {}),
        ("total,count,from=stock", {}),
        ("total,count,from=stock,filter,overall", {7: "state-lost"}),
        ("total,count,from=stock,overall=all", {7: "state-lost"}),
        ("total,count,from=prices,overall", {7: "state-inherited"}),
        ("count,from=stock", {1: "state-inherited", 3: "state-lost"}),
        ("filter,filter,total,count", {1: "state-lost", 3: "state-inherited"}),
    ],
)
def test_each_store_whose_state_is_at_risk_is_named(unnamed, steps, expected):
    advice = from_ci(unnamed, changed(unnamed, steps), from_topology=unnamed.old, ignore="input-missing")

    found = {each for each in problems(advice) if each[0] != "input-missing"}
    assert found == {(check, generated(number)) for number, check in expected.items()}


def test_the_command_asks_for_what_doctor_does_not_know(unnamed):
    new = changed(unnamed, "filter,total,count,from=stock,overall")

    undecided = Advice(unnamed, topology=new, from_topology=unnamed.old).finding("state-lost")
    without_the_old = from_ci(unnamed, new).finding("state-lost")

    assert f"may now have store {generated(2)} or {generated(4)}" in undecided["reason"]
    assert command_in(undecided)[-2:] == [f"{generated(1)}=NEW", "--execute"]
    assert f"--state-dir {unnamed.state_dir} " in undecided["fix"]
    assert command_in(without_the_old)[-5:] == ["--from-topology", "OLD_TOPOLOGY", "--topology", str(new), "--execute"]
    refused = streamctl(
        "doctor",
        **only_the_cluster(unnamed) | {"kafka_version": "4.4"},
        state_dir=unnamed.state_dir,
        processing_guarantee="at_least_once",
        from_topology=unnamed.old,
        expect=2,
    )
    assert "--from-topology needs --topology" in refused.err


def follow(finding, **answers):
    words = [answers.get(word, word) for word in command_in(finding)]
    streamctl("rename-store", *words, jobs=1)


def test_the_command_keeps_the_state_and_doctor_then_finds_no_risk(client, tmp_path):
    app = deployed(client, tmp_path, "total,count")
    old, new = describe(app), changed(app, "filter,total,count")
    finding = Advice(app, topology=new, from_topology=old).finding("state-lost")

    follow(finding, **{f"{generated(1)}=NEW": f"{generated(1)}={generated(2)}"})

    assert Advice(app, topology=new).code == from_ci(app, new).code == from_ci(app, new, from_topology=old).code == 0
    assert after_one_more(app) == {"total": "4507", "count": "11"}
    assert Advice(app, topology=new).code == 0


def test_after_a_swap_the_fix_says_that_it_may_be_done(client, tmp_path):
    app = deployed(client, tmp_path, "from=stock,total,from=prices,count", ["stock", "prices"])
    old, new = describe(app), changed(app, "from=prices,count,from=stock,total")
    finding = Advice(app, topology=new).finding("state-inherited")

    follow(finding, OLD_TOPOLOGY=old)

    assert "already copied" in from_ci(app, new, from_topology=old).finding("state-inherited")["fix"]
    assert Advice(app, topology=new).code == 0
    assert after_one_more(app, "stock")["total"] == "4507"


def test_records_that_wait_in_a_topic_whose_name_passes_to_another_operator_are_a_risk(client, tmp_path):
    app = deployed(client, tmp_path, "from=stock,overall,from=prices,overall", ["stock", "prices"])
    old, new = describe(app), changed(app, "from=prices,overall,from=stock,overall")
    client.send(f"{app.id}-{generated(3)}-repartition", [("all", "1")])

    assert "unprocessed-records" not in from_ci(app, old, from_topology=old).found()
    assert from_ci(app, new, from_topology=old).found()["unprocessed-records"] == "risk"
