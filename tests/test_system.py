"""Linux's own calls, and the portable ways that macOS takes."""

import errno
import fcntl
import os
import resource
import ssl
import subprocess
import sys
import tempfile
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import pytest

from streamctl import system
from streamctl.auth.tls import tls_context
from streamctl.errors import RunningError
from streamctl.state import files
from streamctl.state.lock import hold_lock, is_in_running_application, lock_holder
from streamctl.workers.resources import available_cores
from tests.harness import jars
from tests.harness.certificates import KEY_PASSWORD, Party
from tests.harness.cli import streamctl

# Each says whether it got the lock, and then keeps the lock until its input ends.
JAVA_LOCKER = """
import java.nio.channels.FileChannel;
import java.nio.file.*;

class Locker {
    public static void main(String[] arguments) throws Exception {
        var file = FileChannel.open(Path.of(arguments[0]), StandardOpenOption.CREATE, StandardOpenOption.WRITE);
        for (var lock = file.tryLock(); ; lock = lock == null ? file.tryLock() : lock) {
            System.out.println(lock != null);
            if (System.in.read() < 0) return;
        }
    }
}
"""
OWN_LOCKER = """
import pathlib, sys
from streamctl import system
with system.try_lock(pathlib.Path(sys.argv[1])) as is_locked:
    print(str(is_locked).lower(), flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def portable(monkeypatch):
    monkeypatch.setenv("TEST_STREAMCTL_PORTABLE", "1")


@pytest.fixture(params=["own", "portable"])
def _each_way(request, monkeypatch):
    monkeypatch.setenv("TEST_STREAMCTL_PORTABLE", str(int(request.param == "portable")))


def started(*command):
    root = {"PYTHONPATH": str(Path(system.__file__).parent.parent)}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=os.environ | root)


def other_process_can_lock(path):
    with started(sys.executable, "-c", OWN_LOCKER, path) as other:
        return {b"true\n": True, b"false\n": False}[other.stdout.readline()]


@pytest.mark.usefixtures("java", "_each_way")
def test_the_lock_excludes_a_jvm_and_a_jvm_excludes_it(tmp_path):
    (source := tmp_path / "Locker.java").write_text(JAVA_LOCKER)

    with started(*jars.JAVA, source, tmp_path / ".lock") as jvm:
        assert jvm.stdout.readline() == b"true\n"
        assert lock_holder(tmp_path) == f"process {jvm.pid} (java)"
        assert is_in_running_application(tmp_path / "0_0")
        with system.try_lock(tmp_path / ".lock") as is_locked:
            assert not is_locked
    with hold_lock(tmp_path):
        assert lock_holder(tmp_path) == "another process"
        jvm = started(*jars.JAVA, source, tmp_path / ".lock")
        first = jvm.stdout.readline()
    assert (first, jvm.communicate(b"\n")[0]) == (b"false\n", b"true\n")


@pytest.mark.usefixtures("_each_way")
def test_the_lock_is_kept_when_its_own_process_asks_for_it_again_by_any_name(tmp_path):
    (alias := tmp_path / "alias").symlink_to(home := tmp_path / "app")

    with hold_lock(home):
        for name in (home, alias):
            assert lock_holder(name) == "another process"
            with system.try_lock(name / ".lock") as is_locked:
                assert not is_locked
        assert not other_process_can_lock(home / ".lock")
    assert lock_holder(home) is None
    assert other_process_can_lock(home / ".lock")


@pytest.mark.usefixtures("_each_way")
def test_another_streamctl_excludes_this_one_but_is_no_running_application(tmp_path):
    with started(sys.executable, "-c", OWN_LOCKER, tmp_path / ".lock") as other:
        assert other.stdout.readline() == b"true\n"

        assert not is_in_running_application(tmp_path / "0_0")
        with pytest.raises(RunningError, match="another process holds its lock"), hold_lock(tmp_path):
            pass


@pytest.mark.slow
def test_the_demo_runs_the_portable_way_and_no_command_drops_its_lock(portable, tmp_path, monkeypatch):
    try_lock, lost = system.try_lock, []

    @contextmanager
    def watched(path):
        with try_lock(path) as is_locked:
            yield is_locked
            lost.append(other_process_can_lock(path))

    monkeypatch.setattr(system, "try_lock", watched)
    for name in {"memfd_create", "sched_getaffinity"} & vars(os).keys():
        monkeypatch.delattr(os, name)
    for name in {"F_OFD_SETLK", "F_OFD_GETLK"} & vars(fcntl).keys():
        monkeypatch.delattr(fcntl, name)

    streamctl("demo", dir=tmp_path)
    streamctl("reset", local_only=True, state_dir=tmp_path / "state", execute=True)

    assert set(lost) == {False}
    assert available_cores() == os.cpu_count()


@pytest.mark.usefixtures("_each_way")
def test_a_client_shows_its_key_and_writes_no_file(monkeypatch, tmp_path):
    own = Party("own", authority := Party("authority", signs=True))
    (tmp_path / "own.pem").write_text(own.key_pem + own.chain_pem)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(tmp_path / "own.pem", password=KEY_PASSWORD)
    server.load_verify_locations(cadata=authority.chain_pem)
    server.verify_mode = ssl.CERT_REQUIRED
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))

    settings = {"ssl.ca.pem": authority.chain_pem, "ssl.key.password": KEY_PASSWORD}
    client = tls_context(settings | {"ssl.keystore.location": str(tmp_path / "own.pem")})

    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = [client.wrap_bio(down, up, server_hostname="127.0.0.1"), server.wrap_bio(up, down, server_side=True)]
    for end in ends * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    assert ends[1].getpeercert()["subject"] == ((("commonName", "own"),),)


@pytest.mark.usefixtures("_each_way")
def test_a_secret_may_be_larger_than_a_pipe_and_may_go_unread():
    with system.secret_path(text := "x" * 200_000) as path:
        assert Path(path).read_text() == text
    with system.secret_path(text) as path:
        pass
    assert not Path(path).exists()


@pytest.mark.parametrize(("code", "is_raised"), [(0, False), (errno.ENOTSUP, False), (errno.EIO, True)])
def test_a_drive_is_flushed_once_after_its_files_are_synced(portable, tmp_path, monkeypatch, code, is_raised):
    """Linux has no F_FULLFSYNC, so this shows the order of the calls and not their effect."""
    calls = []

    def flush(_, command):
        calls.append(command)
        if code:
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", flush)
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("fsync"))
    (tmp_path / "file").touch()

    with pytest.raises(OSError, match="Input/output") if is_raised else nullcontext():
        files.sync_together([tmp_path, tmp_path / "file"])
    assert calls == ["fsync", "fsync", 51]


def test_the_program_raises_a_mac_s_limit_of_open_files(portable):
    script = f"""
import atexit, resource, sys
from streamctl.__main__ import main
resource.setrlimit({resource.RLIMIT_NOFILE}, (256, 900))
atexit.register(lambda: print(resource.getrlimit({resource.RLIMIT_NOFILE})))
sys.argv[1:] = ["--version"]
main()
"""
    with started(sys.executable, "-c", script) as program:
        assert program.stdout.read().endswith(b"(900, 900)\n")
