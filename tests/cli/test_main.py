import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import streamctl as api
from tests.harness.cli import streamctl
from tests.harness.ports import free_ports
from tests.harness.stores import snapshot


def test_the_version_says_which_path_folds_take(fold_path):
    words = "with the native kernel" if fold_path == "native" else "without the native kernel: STREAMCTL_NATIVE=0"

    assert streamctl("--version").out == f"streamctl {api.__version__}\nChangelogs are processed {words}.\n"


def test_kafka_s_older_spellings_of_flags_work(tmp_path):
    assert "not the address" in streamctl("discover", "--bootstrap-servers", "a:b", expect=2).err
    assert "Cannot read the settings" in streamctl("discover", f"--config-file={tmp_path}", expect=2).err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("restore --jobs 0", "'-j': it must be at least 1."),
        ("restore --partition 0 --partition -1", "'--partition': it must be at least 0."),
        (f"restore --until-offset {2**63}", f"'--until-offset': it can be at most {2**63 - 1}."),
        ("compaction --top 100001", "'--top': it can be at most 100000."),
    ],
)
def test_a_number_out_of_range_is_told_its_bound(line, cause):
    assert cause in streamctl(*line.split(), expect=2).err


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("restore --jobs 0.0", "'-j': it must be at least 1."),
        ("restore --partition 0 --partition -1.00", "'--partition': it must be at least 0."),
        ("restore --jobs 2.5", "'-j': '2.5' is not a whole number."),
        ("reset --shift-by ten", "'--shift-by': 'ten' is not a whole number."),
    ],
)
def test_a_whole_number_may_have_only_zeros_after_a_point(line, cause):
    assert cause in streamctl(*line.split(), expect=2).err


def test_the_shell_completes_commands():
    environment = os.environ | {
        "_STREAMCTL_COMPLETE": "complete_bash",
        "COMP_WORDS": "streamctl res",
        "COMP_CWORD": "1",
    }

    completed = subprocess.run(
        [Path(sys.executable).with_name("streamctl")], env=environment, capture_output=True, text=True
    )

    assert sorted(completed.stdout.split()) == ["rescale", "reset", "restore"]


def test_starting_imports_no_client_library():
    check = "import sys, streamctl.cli.main as main; main.command_line(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout.split()

    assert not {"confluent_kafka", "kafka", "rocksdict", "tabulate", "cryptography", "yaml", "fastavro"} & set(loaded)


@pytest.mark.parametrize("line", ["--help", "-h", "--help restore"])
def test_the_overview_reads_the_same_without_the_flags_of_the_commands(line):
    with_every_flag = streamctl().out

    assert "inspect-store" in with_every_flag
    assert streamctl(*line.split()).out == with_every_flag


def test_every_public_name_exists():
    assert [name for name in api.__all__ if getattr(api, name).__name__ != name] == []


@pytest.mark.parametrize(
    "line", ["restore --bogus", "restore", "restore --state-dir x --kafka-version 2.8", "nothing", "reset -b a:1"]
)
def test_wrong_usage_exits_2_and_is_json_if_asked(line):
    failed = streamctl(*line.split(), "-o", "json", expect=2)

    assert (failed.json["error"]["code"], failed.json["schema_version"]) == ("usage", 1)
    assert failed.err.startswith("error: ")


def test_a_traceback_is_shown_only_with_debug(tmp_path):
    assert "Traceback" not in streamctl("inspect-store", tmp_path, expect=5).err
    assert "Traceback" in streamctl("inspect-store", tmp_path, debug=True, expect=5).err


@pytest.mark.slow
@pytest.mark.parametrize("broker_is", ["absent", "silent"])
@pytest.mark.parametrize("command", ["restore", "reset", "discover"])
def test_an_unreachable_broker_exits_6_with_one_message(workspace, capfd, command, broker_is):
    workspace.declare("s")
    (workspace.application_dir / "0_0").mkdir(parents=True)
    flags = {
        "restore": {"state_dir": workspace.state, "layout": workspace.layout},
        "reset": {"state_dir": workspace.state, "execute": True},
    }
    before = snapshot(workspace.home)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1] if broker_is == 'silent' else free_ports(1)[0]}"

        failed = streamctl(
            command, b=address, application_id="app", timeout="300ms", expect=6, **flags.get(command, {})
        )

    assert [line.partition(":")[0] for line in failed.err.splitlines()] == ["error", "hint"]
    assert f"Cannot reach the cluster at {address}" in failed.err
    assert broker_is == "silent" or "Connection refused" in failed.err
    assert capfd.readouterr().err == ""
    assert snapshot(workspace.home) == before
