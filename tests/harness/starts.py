"""Asks doctor about a start, and watches what a real application then does."""

import json
import shutil

from streamctl.cli.main import run
from tests.harness.application import AT_LEAST_ONCE, EXACTLY_ONCE, FailedError, unique
from tests.harness.cli import arguments, capturing
from tests.harness.stores import listed_tables
from tests.harness.waiting import wait_for

MODES = {
    "at-least-once": {"processing.guarantee": AT_LEAST_ONCE},
    "exactly-once": {"processing.guarantee": EXACTLY_ONCE},
    "transactional": {"processing.guarantee": EXACTLY_ONCE, "enable.transactional.statestores": "true"},
}
FAILED = "fail"


class Advice:
    """What doctor says, given the very properties that the application runs with."""

    def __init__(self, app, state_dir=None, settings=None, **flags):
        flags = {"command_config": app.properties(state_dir, settings), "kafka_version": app.version} | flags
        with capturing() as (out, err):
            self.code = run(arguments("doctor", output="json", **flags))
        assert self.code in (0, 3), err.getvalue()
        self.document = json.loads(out.getvalue())
        self.tasks = {each["task"]: each for each in self.document["tasks"]}
        self.findings = self.document["findings"]

    @property
    def outcomes(self):
        return {task: each["outcome"] for task, each in self.tasks.items()}

    def found(self, task=None):
        """The effect of each check that found something, but for the tests' own temporary directory."""
        chosen = [each for each in self.findings if task in (None, each["task"])]
        return {each["check"]: each["effect"] for each in chosen[::-1] if each["check"] != "temporary-directory"}

    def left_out(self, check):
        return "; ".join(each["needs"] for each in self.document["left_out"] if each["check"] == check)

    def finding(self, check):
        return next(each for each in self.findings if each["check"] == check)

    def assert_came_true(self, observed):
        if FAILED in self.outcomes.values() or observed == FAILED:
            assert (observed, self.code) == (FAILED, 3), self.document
            assert FAILED in self.outcomes.values(), self.document
            return
        for task, predicted in self.tasks.items():
            outcome, records = observed[task]
            assert predicted["outcome"] in (outcome, "unsafe"), (predicted, observed)
            if predicted["outcome"] != "unsafe":
                is_right = (
                    records == predicted["records"] if predicted["records_exact"] else records <= predicted["records"]
                )
                assert is_right, (predicted, observed)


def observe(app, state_dir=None, settings=None, *, until_failure=False):
    """For each task on disk, what the start did and how many records it replayed; or FAILED."""
    home = (state_dir or app.state_dir) / app.id
    tasks = [path for path in home.iterdir() if path.is_dir() and not path.name.startswith(".")]
    stores = {task.name: {path.name for path in [*task.glob("*"), *task.glob("rocksdb/*")]} for task in tasks}
    for task in tasks:
        (task / "marker").touch()  # A wipe takes it along.
    try:
        with app.running(state_dir, settings) as instance:
            if until_failure:  # The global thread can fail after the others have started.
                wait_for(lambda: not instance.is_ready(), "the application to fail")
            replayed = [(*name.split("/"), count) for name, count in instance.ask("replayed-by-partition").items()]
            wiped = {task.name for task in tasks if not (task / "marker").exists()}
    except FailedError:
        app.client.empty_group(app.id)
        return FAILED
    finally:
        for task in tasks:
            (task / "marker").unlink(missing_ok=True)
    records = dict.fromkeys(stores, 0)
    for store, partition, count in replayed:
        # A store that had no directory is of the first sub-topology, as nearly all of the sample's are.
        subtopology = next((task.split("_")[0] for task in stores if store in stores[task]), "0")
        task = "global" if subtopology == "global" else f"{subtopology}_{partition}"
        records[task] = records.get(task, 0) + count
    return {
        task: ("wipe" if task in wiped else "replay" if count else "resume", count) for task, count in records.items()
    }


def judged(app, state_dir=None, settings=None, **flags):
    """Doctor's advice, once a start has borne it out."""
    advice = Advice(app, state_dir, settings, **flags)
    advice.assert_came_true(observe(app, state_dir, settings))
    return advice


def crash(app, nudge, flushed, *, topic="orders", then=()):
    """Processes the input with small write buffers, and is killed once the database `flushed` has flushed.

    RocksDB looks at its buffer only as it writes, so `nudge` is sent until it does. `then` is sent after a commit.
    """

    def has_flushed():
        app.client.send(app.topic(topic), [nudge])
        instance.drain()
        return listed_tables(flushed) - before

    before = listed_tables(flushed)
    with app.running(settings={"rocksdb.config.setter": "SmallBuffers"}, linger=True) as instance:
        instance.drain()
        wait_for(has_flushed, "a flush")
        if then:
            before = listed_tables(flushed)
            app.client.send(app.topic(topic), then)
            wait_for(has_flushed, "another flush")
        instance.kill()
        app.client.fence(app.id)
    app.client.empty_group(app.id)


def describe(app, parts=None):
    """The file of a topology, which the application then has."""
    app.settings |= {"sample.parts": parts} if parts else {}
    path = app.home / unique("topology-")
    path.write_text(app.describe())
    return path


def copy_state(app, target):
    return shutil.copytree(app.state_dir, target)
