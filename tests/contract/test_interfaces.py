"""Whatever a release offered keeps working. Each folder here was recorded by its release, and is never edited."""

import pytest

from tests.harness import contract, json_tour


def recorded(kind, release="*"):
    files = list(contract.RELEASES.glob(f"{release}/{kind}.txt"))
    assert files
    return {line for file in files for line in file.read_text().splitlines()}


def test_no_command_flag_or_variable_is_lost():
    assert recorded("command-line") - set(contract.command_lines()) == set()


def test_no_exit_code_is_lost():
    assert recorded("exit-codes") - set(contract.exit_code_lines()) == set()


def test_no_python_name_parameter_attribute_or_value_is_lost():
    assert recorded("python") - set(contract.python_lines()) == set()


@pytest.mark.parametrize("release", sorted(path.name for path in contract.RELEASES.glob("[0-9]*")))
def test_no_python_name_has_gained_a_required_parameter(release):
    lines = recorded("python", release)

    assert {each for each in contract.required_parameters() if each.split()[0] in lines} - lines == set()


@pytest.mark.slow
def test_no_json_field_is_lost_without_a_cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert recorded("json-without-a-cluster") - json_tour.on_the_demo(tmp_path) == set()


def test_no_json_field_is_lost_with_a_cluster(client, tmp_path):
    assert recorded("json-with-a-cluster") - json_tour.on_a_cluster(client, tmp_path) == set()


def test_no_json_field_of_snapshots_and_repairs_is_lost(client, tmp_path):
    _, lines = json_tour.of_snapshots_and_repairs(client, tmp_path)

    assert recorded("json-of-snapshots-and-repairs") - lines == set()
