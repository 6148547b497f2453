"""Whatever a release offered keeps working. Each folder here was recorded by its release, and is never edited."""

import pytest

from tests.harness import contract, json_tour

RELEASES = sorted(path.name for path in contract.RELEASES.glob("[0-9]*"))
pytestmark = pytest.mark.parametrize("release", RELEASES)


def recorded(release, kind):
    return set((contract.RELEASES / release / f"{kind}.txt").read_text().splitlines())


def test_no_command_flag_or_variable_is_lost(release):
    assert recorded(release, "command-line") - set(contract.command_lines()) == set()


def test_no_exit_code_is_lost(release):
    assert recorded(release, "exit-codes") - set(contract.exit_code_lines()) == set()


def test_no_python_name_parameter_attribute_or_value_is_lost(release):
    assert recorded(release, "python") - set(contract.python_lines()) == set()


def test_no_python_name_has_gained_a_required_parameter(release):
    lines = recorded(release, "python")

    assert {each for each in contract.required_parameters() if each.split()[0] in lines} - lines == set()


@pytest.mark.slow
def test_no_json_field_is_lost_without_a_cluster(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert recorded(release, "json-without-a-cluster") - json_tour.on_the_demo(tmp_path) == set()


def test_no_json_field_is_lost_with_a_cluster(release, client, tmp_path):
    assert recorded(release, "json-with-a-cluster") - json_tour.on_a_cluster(client, tmp_path) == set()
