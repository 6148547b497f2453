"""Runs streamctl in a process that sends itself a signal just before its Nth change."""

import contextlib
import io
import multiprocessing
import os
import signal
import sys
from functools import wraps
from pathlib import Path

from streamctl.__main__ import main
from streamctl.cluster.admin import Admin
from streamctl.cluster.group_admin import GroupAdmin
from streamctl.cluster.producer import Producer
from streamctl.cluster.topic_admin import TopicAdmin
from tests.harness.cli import arguments
from tests.harness.stores import dump_database
from tests.harness.waiting import PATIENCE

# Python announces each of these to an audit hook. The lookup of renameat2 comes just before its call.
CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.utime", "os.chown", "ctypes.dlsym"}
CLUSTER_CHANGES = (
    *((GroupAdmin, "delete"), (Admin, "delete_topics"), (GroupAdmin, "commit"), (Producer, "_send")),
    *((TopicAdmin, "create"), (TopicAdmin, "configure"), (TopicAdmin, "delete_records"), (TopicAdmin, "grow")),
)
IN_STAGING = 12
"""Of the many changes that nothing but streamctl can see, every so many count."""

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "streamctl.cli.main", "streamctl.api", "streamctl.log.directory"])


def tasks(application_dir):
    """All that Streams would read of each task: every family's rows, offsets included, and the small files."""
    return {
        task.name: {
            **{str(file.parent.relative_to(task)): dump_database(file.parent) for file in task.rglob("CURRENT")},
            **{file.name: file.read_text() for file in task.iterdir() if file.is_file()},
        }
        for task in application_dir.glob("[0-9]*_*")
    }


def killed_at(step, within, *words, sent=signal.SIGKILL, **flags):
    """Whether it was killed. If it has fewer steps, it runs to its end. Only changes beneath `within` count."""
    was_sent = _CONTEXT.RawValue("b", 0)
    line = arguments(*words, **flags)
    process = _CONTEXT.Process(target=_run, args=(step, str(within), line, Path.cwd(), sent, was_sent))
    process.start()
    process.join(PATIENCE)
    assert process.exitcode == (0 if not was_sent.value else -sent if sent == signal.SIGKILL else 130), step
    return bool(was_sent.value)


def _run(step, within, line, directory, sent, was_sent):
    steps, unseen, parent = iter(range(step)), iter(range(10**9)), os.getpid()

    def count():
        """A forked worker inherits the hook, and must not count."""
        if os.getpid() == parent and next(steps, None) is None and not was_sent.value:
            was_sent.value = 1
            signal.raise_signal(sent)

    def hear(event, details):
        if event in CHANGES or (event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)):
            paths = [_absolute(each, details) for each in details if isinstance(each, str | os.PathLike)]
            ours = [path for path in paths if path.startswith(within)]
            is_seen = "renameat2" in details or any("/staging/" not in path for path in ours)
            if event == "os.remove" and not any(map(os.path.lexists, ours)):
                return
            if is_seen or (ours and next(unseen) % IN_STAGING == 0):
                count()

    for owner, name in CLUSTER_CHANGES:
        setattr(owner, name, _after(count, getattr(owner, name)))
    sys.addaudithook(hear)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits it ignored.
    sys.argv[1:] = line
    with contextlib.chdir(directory), contextlib.redirect_stdout(io.StringIO()):
        main()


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
