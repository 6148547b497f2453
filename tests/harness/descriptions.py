"""Has real Streams describe topologies, which java/descriptions/Describe.java builds from a line of steps."""

import contextlib
import functools
import json
import subprocess

from tests.harness import jars


@contextlib.contextmanager
def describer(version):
    """A function from steps to the text of Topology.describe()."""
    command = [*jars.JAVA, "-cp", jars.compiled_classpath(version, jars.SOURCES / "descriptions"), "Describe"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as java:

        @functools.cache
        def describe(steps):
            print(steps, file=java.stdin, flush=True)
            return json.loads(java.stdout.readline())

        yield describe
