"""Runs every command with --output json, in ways that fill as many of the fields as can be."""

import shlex
import shutil
from importlib import resources

from streamctl.cli.main import run
from tests.harness.application import unique
from tests.harness.cli import capturing
from tests.harness.client import Sent
from tests.harness.contract import json_lines
from tests.harness.logs import Workspace
from tests.harness.orders import START
from tests.harness.repairs import Handmade
from tests.harness.stores import put_rows

LOGS = "--from-log-dir logs --layout layout.toml"
STATE = "--state-dir state"
ON_THE_DEMO = [
    f"restore {LOGS} {STATE} --kafka-version 4.4 --dry-run",
    f"restore {LOGS} {STATE} --kafka-version 4.4 --jobs 1",
    f"restore {LOGS} {STATE} --task 1_0 --rebuild --jobs 1",
    f"restore {LOGS} --state-dir shard --kafka-version 4.4 --shard 0/2 --jobs 1",
    f"inspect-store {STATE}",
    *(f"inspect-store {STATE} --store {store} --limit 2" for store in ("order-counts", "tumbling", "sessions")),
    f"inspect-store {STATE} --store last-order --value-format long --limit 2",
    *(f"inspect-store {STATE} --store tumbling {flag}" for flag in ("--count", "--stats", "--raw --limit 2")),
    f"inspect-store {LOGS} --store last-order --key customer-7 --history --jobs 1",
    f"discover {LOGS} --like state --save saved.toml",
    "discover --from-log-dir logs --application-id shop",
    f"inspect-store {STATE} --key customer-7",
    f"sql {STATE} --jobs 1 'select task, key from \"last-order\" limit 2'",
    f"verify {LOGS} {STATE} --task 1_0 --checksums --jobs 1",
    f"verify {STATE} --against shard --task 0_0 --store last-order --jobs 1",
    "compaction --from-log-dir logs --topic shop-last-order-changelog --top 2 --jobs 1",
    f"compaction {LOGS} --topic shop-tumbling-changelog --top 2 --jobs 1",
    f"tombstones {LOGS} --topic shop-last-order-changelog --limit 3 --jobs 1",
    f"tombstones {LOGS} {STATE} --store last-order --key mallory --key customer-7 --key customer --jobs 1",
    f"tombstones {LOGS} --store last-order --key 7 --key-format long --jobs 1",
    f"tombstones {LOGS} --topic shop-sessions-changelog --limit 3 --jobs 1",
    f"checkpoint show {STATE} --store last-order",
    f"checkpoint migrate {STATE} --task 1_0 --kafka-version 3.9 --execute",
    f"checkpoint show {STATE} --task 1_0",
    f"doctor {STATE} --kafka-version 3.9 --processing-guarantee exactly_once_v2",
    f"reset --local-only {STATE} --task 1_1 --execute",
    f"config {STATE} -X processing.guarantee=exactly_once_v2 -X num.stream.threads=2",
    f"inspect-store {STATE} --store absent",
]
ON_A_CLUSTER = [
    "restore {cluster} {state} --layout {layout} --kafka-version 3.9 --jobs 1",
    "checkpoint show {cluster} {state}",
    "doctor {cluster} {state} --kafka-version 3.9 --processing-guarantee at_least_once --max-replay 0",
    "discover {cluster} --like {like}",
    "discover -b {address}",
    "compaction {cluster} --top 2 --jobs 1",
    "tombstones {cluster} --jobs 1",
    "tombstones {cluster} {state} --key a --key b --jobs 1",
    "config {cluster} --check",
    "verify {cluster} {state} --jobs 1",
    "reset {cluster} {state} --all-input-topics --to-offset 99 --dry-run",
    "reset {cluster} {state} --all-input-topics --backup-dir backup --execute",
]
SNAPSHOTS_AND_REPAIRS = [
    "snapshot create {cluster} --to {home}/snapshots --dry-run",
    "snapshot create {cluster} --to {home}/snapshots --jobs 1",
    "restore {cluster} {state} --from-snapshot {home}/snapshots --kafka-version 4.4 --jobs 1",
    "edit {cluster} --store s --key a --value 2 --value-format string --save-plan {home}/edit.json",
    "edit {cluster} --store s --key a --value 2 --value-format string --backup-dir {home}/before-edit --execute",
    "snapshot create {cluster} --to {home}/snapshots --jobs 1",
    "snapshot list {home}/snapshots",
    "snapshot check {home}/snapshots",
    "snapshot prune {home}/snapshots --keep-last 1 --dry-run",
    "inspect-store --from-snapshot {home}/snapshots",
    "edit {cluster} --store s --key b --delete --execute",
    "rollback {cluster} {state} --to {home}/snapshots --save-plan {home}/rollback.json",
    "rollback {cluster} {state} --to {home}/snapshots --backup-dir {home}/before-rollback --execute",
    "republish {cluster} {state} --save-plan {home}/republish.json",
    "republish {cluster} {state} --execute",
    "clone {cluster} --to-application-id {copy} --save-plan {home}/clone.json",
    "clone {cluster} --to-application-id {copy} --execute",
    "rescale {cluster} {state} --partitioner murmur2 --save-plan {home}/rescale.json",
    "rescale {cluster} {state} --partitioner murmur2 --execute",
    "rename-store {cluster} {state} s=t --save-plan {home}/rename-store.json",
    "rename-store {cluster} {state} s=t --backup-dir {home}/before-rename --execute",
]


def lines_of(command, *, must_succeed=False):
    words = shlex.split(command)
    with capturing() as (out, _):
        code = run([*words, "--output", "json"])
    assert not (must_succeed and code), (command, out.getvalue())
    return set(json_lines(" ".join(words[: 2 if words[0] in ("checkpoint", "snapshot") else 1]), out.getvalue()))


def on_the_demo(home):
    """`home` is the working directory."""
    shutil.copytree(resources.files("streamctl") / "demo_data", home, dirs_exist_ok=True)
    return set().union(*map(lines_of, ON_THE_DEMO))


def small_application(client, home, application_id):
    """Store s has two rows and a tombstone, and the application has read its input. Store m is in memory."""
    space = Workspace(home)
    space.declare("s")
    space.declare("m", "in-memory-key-value")
    space.layout.write_text(space.layout.read_text().replace('"app"', f'"{application_id}"'))
    records = [Sent("a", "1", 1_000), Sent("b", "1", 2_000), Sent("a", None, 3_000), Sent("c", "2", 4_000)]
    for topic in ("-s-changelog", "-m-changelog", ".orders"):
        client.create_topic(application_id + topic, 1, {"cleanup.policy": "compact"})
        client.send(application_id + topic, records)
    client.commit(application_id, {(f"{application_id}.orders", 0): 4})
    return space


def on_a_cluster(client, home):
    application_id = unique("app")
    space, lines = small_application(client, home, application_id), set()
    client.commit(unique("reader"), {(f"{application_id}-s-changelog", 0): 1})
    words = {
        "cluster": f"-b {client.address} --application-id {application_id}",
        "state": f"--state-dir {space.state}",
        "layout": space.layout,
        "like": space.state,
        "address": client.address,
    }
    for command in ON_A_CLUSTER:
        if command.startswith("verify"):
            database = space.state / application_id / "0_0" / "rocksdb" / "s"
            put_rows(database, "keyValueWithTimestamp", {b"b": bytes(8) + b"other"})
        if command.startswith("reset"):
            command += f" --delete-topic {application_id}-s-changelog"
        lines |= lines_of(command.format(**words))
        if command.startswith("restore"):
            (space.state / application_id / "0_0" / "s.position").write_text("0\n1\norders 0 3\n")
            client.send(f"{application_id}-s-changelog", [Sent("d", "3", 5_000)])
    return lines


def of_snapshots_and_repairs(client, home):
    """The application, whose home keeps the snapshots, plans and backups, and the lines."""
    app = Handmade(client, home).add_store("s", [Sent(key, "1", START) for key in "abcdef"])
    words = {
        "cluster": f"-b {client.address} --layout {app.layout}",
        "state": f"--state-dir {app.state_dir}",
        "home": app.home,
        "copy": unique("copy"),
    }
    lines = set()
    for command in SNAPSHOTS_AND_REPAIRS:
        if command.startswith("republish") and "--save-plan" in command:
            client.delete_topic(app.changelog("s"))
        if command.startswith("rescale") and "--save-plan" in command:
            client.add_partitions(app.input, 2)
        if command.startswith("rename-store"):
            app.layout.write_text(app.layout.read_text().replace("partitions = 1", "partitions = 2"))
        lines |= lines_of(command.format(**words), must_succeed=True)
    return app, lines
