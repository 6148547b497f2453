"""A Python caller can name whatever the public functions return and raise."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import streamctl
from streamctl import errors
from tests.harness import contract

EXPORTED = [getattr(streamctl, name) for name in streamctl.__all__]


def test_every_type_that_a_function_returns_is_exported():
    returned = {cls for each in EXPORTED if inspect.isfunction(each) for cls in contract.returned_by(each)}

    assert streamctl.Diagnosis in returned
    assert returned - set(EXPORTED) == set()


def test_every_error_with_an_exit_code_is_exported():
    assert {cls for _, cls in inspect.getmembers(errors, inspect.isclass)} - set(EXPORTED) == set()


@pytest.mark.slow
def test_a_type_checker_sees_the_names_and_their_types(tmp_path):
    script = tmp_path / "caller.py"
    script.write_text(
        "import streamctl\n\ndef first(found: streamctl.Diagnosis) -> int:\n    return found.problems[0].reason\n"
    )

    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", script],
        cwd=Path(streamctl.__file__).parents[1],
        capture_output=True,
        text=True,
        check=False,
    )

    assert 'got "str", expected "int"' in checked.stdout
    assert "Found 1 error" in checked.stdout
    assert Path(streamctl.__file__).with_name("py.typed").exists()
