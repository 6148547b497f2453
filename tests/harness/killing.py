"""Runs streamctl in a process that sends itself SIGKILL just before its Nth change."""

import contextlib
import multiprocessing
import os
import signal
import sys
from functools import wraps

from streamctl.cli.main import run
from streamctl.cluster.admin import Admin
from streamctl.cluster.wire import Wire
from tests.harness.cli import arguments, capturing
from tests.harness.waiting import PATIENCE

# Python announces each of these to an audit hook. The lookup of renameat2 comes just before its call.
CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.utime", "os.chown", "ctypes.dlsym"}
CLUSTER_CHANGES = ((Admin, "delete_group"), (Admin, "delete_topics"), (Wire, "commit"))
IN_STAGING = 12
"""Of the many changes that nothing but streamctl can see, every so many count."""

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "streamctl.api", "streamctl.log.directory"])


def killed_at(step, within, *words, **flags):
    """Whether it was killed. If it has fewer steps, it runs to its end. Only changes beneath `within` count."""
    process = _CONTEXT.Process(target=_run, args=(step, str(within), arguments(*words, **flags), os.getcwd()))  # noqa: PTH109
    process.start()
    process.join(PATIENCE)
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def _run(step, within, line, directory):
    steps, unseen = iter(range(step)), iter(range(10**9))

    def count():
        if next(steps, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)

    def hear(event, details):
        if event in CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            paths = [_absolute(each, details) for each in details if isinstance(each, str | os.PathLike)]
            ours = [path for path in paths if path.startswith(within)]
            is_seen = "renameat2" in details or any("/staging/" not in path for path in ours)
            if is_seen or (ours and next(unseen) % IN_STAGING == 0):
                count()

    for owner, name in CLUSTER_CHANGES:
        setattr(owner, name, _after(count, getattr(owner, name)))
    sys.addaudithook(hear)
    with contextlib.chdir(directory), capturing() as (_, err):
        code = run(line)
    sys.exit(code and err.getvalue())


def _absolute(path, details):
    """A tree is removed by names within descriptors of its directories."""
    is_in_descriptor = len(details) == 2 and isinstance(details[1], int) and details[1] > 0
    return f"{os.readlink(f'/proc/self/fd/{details[1]}')}/{path}" if is_in_descriptor else str(path)  # noqa: PTH115


def _after(first, method):
    @wraps(method)
    def both(*arguments):
        first()
        return method(*arguments)

    return both
