"""A log in which a Spring application has printed one topology for each of its functions."""

import pytest

from tests.harness.application import unique
from tests.harness.cli import report, streamctl
from tests.harness.descriptions import describer

PREFIX = "2026-03-02T09:14:07.113Z DEBUG 1 --- [           main] o.s.k.config.StreamsBuilderFactoryBean   : "


@pytest.fixture(scope="module")
def describe(java):
    with describer("4.4") as describe:
        yield describe


@pytest.fixture
def log(describe, tmp_path):
    def write(*functions):
        (tmp_path / "app.log").write_text("".join(f"{PREFIX}{describe(each)}\n{PREFIX}Started\n" for each in functions))
        return tmp_path / "app.log"

    return write


def subtopologies(**flags):
    return {each["store"]: each["subtopology"] for each in report("discover", **flags)["stores"]}


def test_with_no_evidence_they_are_listed_and_a_number_chooses(log):
    path = log("from:words sum=counts", "from:clicks filter", "from:words sum=counts", "from:orders rekey sum=totals")

    refused = streamctl("discover", application_id="shop", topology=path, expect=2).err

    assert "  1: reads words, and has stores counts\n  2: reads clicks, and has no store\n  3: reads orders" in refused
    assert f"'{path}#3'" in refused
    assert subtopologies(application_id="shop", topology=f"{path}#3") == {"totals": "1"}
    for number in (0, 4):
        assert (
            "3: reads orders" in streamctl("discover", application_id="shop", topology=f"{path}#{number}", expect=2).err
        )


def test_a_file_whose_name_ends_in_a_number_is_read_as_it_is(log):
    path = log("from:words sum=counts")

    assert subtopologies(application_id="shop", topology=path.rename(f"{path}#2")) == {"counts": "0"}


def test_springs_default_id_goes_with_its_default_input(log):
    path = log("from:count-in-0 sum=counts", "from:total-in-0 sum=totals")

    result = streamctl("discover", application_id="total-applicationId", topology=path, output="json")

    assert [each["store"] for each in result.json["stores"]] == ["totals"]
    assert "Number 2 is taken as that of application total-applicationId, because it reads total-in-0." in result.err


def test_the_stores_on_disk_choose(log, workspace):
    workspace.declare("totals")
    workspace.write("totals", [("a", "1", 1000)])
    workspace.restore()
    path = log("from:orders sum=totals", "from:words sum=counts")

    shown = streamctl("checkpoint", "show", state_dir=workspace.state, topology=path)

    assert subtopologies(like=workspace.state, topology=path) == {"totals": "0"}
    assert "totals" in shown.out


def test_the_commits_choose_between_functions_whose_stores_have_the_same_generated_name(log, foo):
    foo.create("KSTREAM-AGGREGATE-STATE-STORE-0000000001-changelog")
    flags = {"b": foo.client.address, "application_id": foo.id}
    path = log("from:words sum reduce=other", f"from:{foo.input} sum")

    assert list(subtopologies(**flags, topology=path)) == ["KSTREAM-AGGREGATE-STATE-STORE-0000000001"]
    assert "input-missing" not in streamctl("doctor", **flags, topology=path).out


def test_two_versions_of_one_application_are_never_chosen_between(log, foo):
    flags, other = {"b": foo.client.address, "application_id": foo.id}, unique("store")
    path = log(f"from:{foo.input} sum=s", f"from:{foo.input} sum={other}")
    assert "2 topologies that differ" in streamctl("discover", **flags, topology=path, expect=2).err

    foo.client.create_topic(f"another-function-{other}-changelog")

    assert subtopologies(**flags, topology=path) == {"s": "0"}


def test_reset_deletes_nothing_on_a_choice_of_its_own(log, foo):
    path, before = log("from:words sum", f"from:{foo.input} sum=s"), foo.everything()

    assert f"'{path}#2'" in streamctl("reset", **foo.flags(topology=path), expect=2).err
    assert foo.everything() == before
