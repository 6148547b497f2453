"""Every description is printed by real Streams. tests/harness/java/descriptions/Describe.java has the steps."""

import os
import random

import pytest

from streamctl.application.topology import read_topology
from streamctl.application.topology_pairs import pair_topologies, parse_pairs
from streamctl.errors import UndecidedError, UsageError
from tests.harness.descriptions import describer

EVERY_KIND = (
    "from:orders sum suppress regroup versioned:prices=prices late-lookup rekey outer-join:refunds "
    "table:customers foreign-key:countries table-join:ratings global:products "
    "from:clicks cogroup:views left-join:ads process=seen pattern:audit.* reduce"
)


def aggregate(number):
    return f"KSTREAM-AGGREGATE-STATE-STORE-{number:010}"


@pytest.fixture(scope="module", params=["3.9", "4.4"])
def topology(request, java, tmp_path_factory):
    path = tmp_path_factory.mktemp("described") / "topology.txt"
    with describer(request.param) as describe:

        def read(steps):
            path.write_text(describe(steps))
            return read_topology(path)

        yield read


@pytest.fixture
def paired(topology):
    return lambda old, new, *fixed: pair_topologies(topology(old), topology(new), parse_pairs(fixed))


def made_by_each(topology, steps):
    """The stores and the internal topics that each step adds. A later step renames nothing before it."""
    made, known = [], set()
    for count in range(1, len(steps) + 1):
        described = topology(" ".join(steps[:count]))
        names = {*described.stores(), *described.looped_topics()}
        assert known <= names
        made.append(names - known)
        known = names
    return made


def without_digits(name):
    return name.translate(dict.fromkeys(b"0123456789"))


def in_order(names):
    return sorted(names, key=lambda name: (name.endswith("-repartition"), without_digits(name), name))


def truth(topology, old, new):
    """From steps with a label each. The labels say which operator is which, and no description has them."""
    before, after = (dict(zip(each, made_by_each(topology, [*each.values()]), strict=True)) for each in (old, new))
    return {
        one: other
        for label in before.keys() & after.keys()
        for one, other in zip(in_order(before[label]), in_order(after[label]), strict=True)
    }


def test_every_kind_of_store_and_topic_is_followed_through_a_shift(topology, paired):
    old = dict(enumerate(EVERY_KIND.split()))
    new = {"first": "from:logins", "second": "filter"} | old

    pairs = paired(EVERY_KIND, " ".join(new.values()))

    assert pairs.stores.mapping | pairs.topics.mapping == truth(topology, old, new)
    assert (len(pairs.stores.renamed), len(pairs.topics.renamed)) == (19, 4)
    assert pairs.stores.mapping.keys() == pairs.old.stores().keys()
    assert (pairs.subtopologies.added, pairs.subtopologies.undecided) == ((0,), ())
    assert all(new == old + 1 for old, new in [*pairs.subtopologies.mapping.items(), *pairs.moves.values()])
    assert pairs.moves.keys() == {store for store in pairs.old.stores() if not store.startswith("products")}


def test_an_unchanged_topology_renames_nothing_even_where_operators_look_alike(paired):
    pairs = paired(steps := f"{EVERY_KIND} from:twins rekey sum sum join join", f"{steps} filter")

    pairs.require_decided()
    for matches in (pairs.stores, pairs.topics, pairs.subtopologies):
        assert (matches.renamed, matches.removed, matches.added, matches.undecided) == ({}, (), (), ())


def test_naming_everything_at_once_keeps_every_store(paired):
    pairs = paired(
        "from:a rekey sum suppress outer-join:b table:c foreign-key:d global:e",
        "from:a rekey named-sum:by=totals suppress=held outer-join:b=j table:c=c foreign-key:d=fk global:e=e",
    )

    assert {without_digits(old): without_digits(new) for old, new in pairs.stores.mapping.items()} == {
        "KSTREAM-AGGREGATE-STATE-STORE-": "totals",
        "KTABLE-SUPPRESS-STATE-STORE-": "held-store",
        "KSTREAM-OUTERTHIS--store": "j-outer-this-join-store",
        "KSTREAM-OUTEROTHER--store": "j-outer-other-join-store",
        "KSTREAM-OUTERSHARED--store": "j-outer-shared-join-store",
        "c-STATE-STORE-": "c",
        "d-STATE-STORE-": "d-STATE-STORE-",
        "KTABLE-FK-JOIN-SUBSCRIPTION-STATE-STORE-": "fk-subscription-store",
        "e-STATE-STORE-": "e",
    }
    assert {without_digits(old): new for old, new in pairs.topics.mapping.items()} == {
        "KSTREAM-AGGREGATE-STATE-STORE--repartition": "by-repartition",
        "KSTREAM-KEY-SELECT--repartition": "j-left-repartition",
        "KTABLE-FK-JOIN-SUBSCRIPTION-REGISTRATION--topic": "fk-subscription-registration-topic",
        "KTABLE-FK-JOIN-SUBSCRIPTION-RESPONSE--topic": "fk-subscription-response-topic",
    }


def test_a_new_name_may_be_the_old_name_of_another_store(paired):
    shifted = paired("from:a sum to:x sum to:y", "from:a filter filter filter filter sum to:x sum to:y")
    swapped = paired("from:a sum from:b sum", "from:b sum from:a sum")

    assert shifted.stores.renamed == {aggregate(1): aggregate(5), aggregate(5): aggregate(9)}
    assert [pair.reason for pair in shifted.stores.pairs] == [f"it leads to {x} in both topologies" for x in "xy"]
    assert shifted.stores.reused == {aggregate(5)}
    assert swapped.stores.renamed == {aggregate(1): aggregate(4), aggregate(4): aggregate(1)}
    assert swapped.subtopologies.renamed == {0: 1, 1: 0}


def test_an_equal_generated_name_on_another_input_is_another_store(paired):
    stores = paired("from:a sum", "from:b sum").stores

    assert (stores.pairs, stores.removed, stores.added) == ((), (aggregate(1),), (aggregate(1),))
    assert stores.reused == {aggregate(1)}


def test_only_the_number_of_a_sub_topology_changes(paired):
    pairs = paired("from:a sum=totals", "global:g=g from:b filter from:a sum=totals")

    assert (pairs.stores.renamed, pairs.stores.added, pairs.moves) == ({}, ("g",), {"totals": (0, 2)})
    assert pairs.subtopologies.renamed == {0: 2}


def test_each_store_of_a_sub_topology_that_is_split_has_its_own_move(paired):
    pairs = paired("from:a sum=one reduce=two", "from:a sum=one repartition=again reduce=two")

    pairs.require_decided()
    assert (pairs.subtopologies.options, pairs.moves) == ({0: (0, 1)}, {"two": (0, 1)})
    assert pairs.topics.added == ("again-repartition",)


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        ("from:a sum sum", "from:a filter sum sum", {1: [2, 4], 3: [2, 4]}),
        ("from:a sum sum", "from:a sum", {1: [1], 3: [1]}),
        ("from:a sum", "from:a sum sum", {1: [1, 3]}),
        ("from:a sum sum to:x", "from:a sum to:x sum to:x sum", {1: [1, 5, 9], 3: [1, 5, 9]}),
        ("from:a sum", "from:a process=seen sum", {1: [2]}),
        ("from:a sum", "from:a merge:b sum", {1: [3]}),
    ],
)
def test_where_the_descriptions_cannot_tell_it_asks(paired, old, new, options):
    pairs = paired(old, new)

    assert pairs.stores.pairs == pairs.stores.removed == ()
    assert pairs.stores.options == {aggregate(old): tuple(map(aggregate, news)) for old, news in options.items()}
    with pytest.raises(UndecidedError, match=f"{aggregate(1)} may now be {aggregate(options[1][0])}"):
        pairs.require_decided()


def test_given_names_that_change_places_are_a_question(paired):
    old, new = "from:a sum=x from:b sum=y", "from:a sum=y from:b sum=x"

    assert paired(old, new).stores.options == {"x": ("x", "y"), "y": ("x", "y")}
    assert paired(old, new, "x=y").stores.renamed == {"x": "y", "y": "x"}
    assert paired("from:a sum=x", "from:a2 sum=x").stores.mapping == {"x": "x"}


def test_names_of_steps_tell_stores_apart(paired):
    before = paired("from:a sum filter=big sum", "from:a filter sum filter=big sum").stores
    own = paired("from:a named-sum:p named-sum:q", "from:a2 named-sum:q named-sum:p").stores

    assert before.renamed == {aggregate(1): aggregate(2), aggregate(4): aggregate(5)}
    assert own.renamed == {aggregate(1): aggregate(3), aggregate(3): aggregate(1)}


def test_one_answer_settles_the_stores_and_topics_that_go_with_it(paired):
    old, new = "from:a rekey sum suppress sum suppress", "from:a filter rekey sum suppress sum suppress"
    assert len(paired(old, new).stores.undecided) == 4

    pairs = paired(old, new, f"{aggregate(2)}={aggregate(10)}")

    pairs.require_decided()
    assert {int(old[-10:]): int(new[-10:]) for old, new in pairs.stores.renamed.items()} == {2: 10, 9: 3, 8: 16, 15: 9}
    assert pairs.topics.renamed == {
        f"{aggregate(a)}-repartition": f"{aggregate(b)}-repartition" for a, b in [(2, 10), (9, 3)]
    }
    assert pairs.subtopologies.renamed == {1: 2, 2: 1}


def test_one_answer_settles_the_three_stores_of_a_join(paired):
    old, new = "from:a outer-join outer-join", "from:a filter outer-join outer-join"
    first = paired(old, new).stores.undecided[0]

    stores = paired(old, new, f"{first.old}={first.candidates[0]}").stores

    assert [int(new[-16:-6]) - int(old[-16:-6]) for old, new in stores.renamed.items()] == [1] * 6


def test_a_store_can_be_said_to_be_removed(paired):
    pairs = paired("from:a rekey sum sum", "from:a rekey sum", f"{aggregate(2)}=")

    assert (pairs.stores.renamed, pairs.stores.removed) == ({aggregate(7): aggregate(2)}, (aggregate(2),))
    assert pairs.topics.reused == {f"{aggregate(2)}-repartition"}


def test_a_topic_follows_its_store_to_another_input(paired):
    pairs = paired("from:a rekey sum", "from:b rekey reduce=latest", f"{aggregate(2)}=latest")

    assert pairs.topics.renamed == {f"{aggregate(2)}-repartition": "latest-repartition"}


def test_a_join_that_reads_a_table_does_not_make_it_another_table(paired):
    stores = paired("from:a table:b lookup", "from:c from:a table:b lookup lookup=named").stores

    assert stores.renamed == {"b-STATE-STORE-0000000001": "b-STATE-STORE-0000000002"}


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        (["x"], "not a pair"),
        (["=x"], "not a pair"),
        (["x=../y"], "not a valid"),
        (["x=x", "x=y"], "two different new names"),
        (["x=y", "y=y"], "would all become y"),
        (["z=x"], "old topology has no store"),
        (["x=z"], "new topology has no store"),
        (["x=held-store", "y=g"], "cannot become g"),
    ],
)
def test_a_wrong_pair_is_refused(paired, fixed, message):
    steps = "from:a sum=x sum=y suppress=held global:g=g"
    with pytest.raises(UsageError, match=message):
        paired(steps, steps, *fixed)


@pytest.mark.parametrize("seed", range(200 if os.environ.get("SWEEP") == "all" else 12))
def test_no_pair_is_wrong_and_true_answers_settle_the_rest(topology, paired, seed):
    """Steps without a store come and go, and the branches change their order."""
    chance = random.Random(seed)
    operators = ["sum", "sum", "reduce", "sum suppress", "sum regroup", "sum to:out{}"]
    operators += ["table:left{0} foreign-key:right{0}", "global:all{}", "cogroup:with{}"]
    branches = []
    for topic in "abc":
        steps = [f"from:{topic}", *["rekey"] * chance.randrange(2)]
        # Two joins after one rekey share a topic, which a filter between them splits. That has no true pair.
        joins = ["outer-join:in{}", "left-join:in{}", *["join", "outer-join"] * ("rekey" not in steps)]
        for number in range(chance.randrange(1, 4)):
            steps += (
                chance.choice(operators if "rekey" in steps and number else operators + joins)
                .format(f"{topic}{number}")
                .split()
            )
        branches.append([((topic, at), step) for at, step in enumerate(steps)])
    old, new = dict(step for branch in branches for step in branch), {}
    for label, step in [step for branch in chance.sample(branches, 3) for step in branch]:
        new |= {label: step} | ({(label, "extra"): "filter"} if chance.random() < 0.3 else {})
    expected, fixed = truth(topology, old, new), []

    while True:
        pairs = paired(" ".join(old.values()), " ".join(new.values()), *fixed)
        options = pairs.stores.options | pairs.topics.options
        assert [name for name, now in expected.items() if now not in options.get(name, ())] == []
        if not (undecided := pairs.stores.undecided or pairs.topics.undecided):
            break
        fixed.append(f"{undecided[0].old}={expected[undecided[0].old]}")
