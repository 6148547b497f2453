"""JVMs that run the sample application, one instance at a time. See java/host/Host.java."""

import atexit
import contextlib
import json
import select
import subprocess
import uuid
from collections import defaultdict
from pathlib import Path

from tests.harness import jars
from tests.harness.waiting import PATIENCE

_IDLE = defaultdict(list)


class ExitedError(Exception):
    pass


class Jvm:
    def __init__(self, version, options=()):
        self._kind = (version, *options)
        java, self._archive = jars.application_command(version)
        self._new_archive = None if self._archive.exists() else self._archive.with_name(f"new-{uuid.uuid4().hex}")
        sharing = (
            f"ArchiveClassesAtExit={self._new_archive}" if self._new_archive else f"SharedArchiveFile={self._archive}"
        )
        command = [*java, f"-XX:{sharing}", *options, "Host"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.pid = self._process.pid

    @classmethod
    def take(cls, version, options=()):
        """One that has run an instance before, if any is idle."""
        idle = _IDLE[version, *options]
        return idle.pop() if idle else cls(version, options)

    def tell(self, request):
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request, default=str), file=self._process.stdin, flush=True)

    def ask(self, request):
        self.tell(request)
        if not select.select([self._process.stdout], [], [], PATIENCE)[0]:
            raise TimeoutError(f"no answer to {request}")
        if not (line := self._process.stdout.readline()):
            raise ExitedError
        return json.loads(line)

    def give_back(self, *, has_run_streams):
        """It exits if it is to save its classes, or if the instance has left a lock that an exit would release."""
        if (self._new_archive and has_run_streams) or self._holds_a_lock():
            self._process.stdin.close()
            assert self._process.wait(PATIENCE) == 0
            if self._new_archive:
                self._new_archive.rename(self._archive)
            self.kill()
        else:
            _IDLE[self._kind].append(self)

    def _holds_a_lock(self):
        return any(each.resolve().name in ("LOCK", ".lock") for each in Path(f"/proc/{self.pid}/fd").iterdir())

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()


@atexit.register
def _kill_idle():
    for idle in _IDLE.values():
        for each in idle:
            each.kill()
