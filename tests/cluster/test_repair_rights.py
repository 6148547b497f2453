"""The ACLs that docs/security.md lists for a repair are enough, and a missing one stops it before its first change."""

from pathlib import Path

import pytest

from tests.cluster.test_reset_rights import secured_broker
from tests.harness.broker import write_properties
from tests.harness.cli import streamctl
from tests.harness.client import Sent
from tests.harness.orders import START
from tests.harness.repairs import Handmade

ON_THE_PREFIX = ("READ", "WRITE", "CREATE", "DELETE", "DESCRIBE_CONFIGS", "ALTER_CONFIGS")


@pytest.fixture(scope="module")
def secured(java, tmp_path_factory):
    """It also deletes no topic, so a finished repair leaves its topic empty."""
    with secured_broker(tmp_path_factory.mktemp("secured"), {"delete.topic.enable": "false"}) as broker:
        yield broker


def test_each_missing_acl_is_named_and_nothing_is_changed_until_all_are_granted(secured, tmp_path):
    app = Handmade(secured.client, tmp_path).add_store("versions", [Sent("a", "1", START)], "versioned")
    login = write_properties(Path("client.properties"), secured.settings_for("plain", "limited"))
    flags = app.flags(b=None, command_config=login)
    needed = [
        f"READ GROUP {app.id}",
        f"READ TOPIC {app.input}",
        *(f"{each} TOPIC {app.id}-*" for each in ON_THE_PREFIX),
    ]
    secured.grant(*needed)
    streamctl("snapshot", "create", to="snapshots", **flags)
    app.process(1)
    on_the_journal = [f"{each} TOPIC {app.journal}" for each in ("CREATE", "READ", "WRITE", "DELETE")]
    on_the_log = [f"{each} TOPIC {app.changelog('versions')}" for each in ("READ", "WRITE", "DESCRIBE_CONFIGS")]
    secured.grant(f"DESCRIBE GROUP {app.id}", *on_the_journal, *on_the_log)
    streamctl("edit", store="versions", key="a", value="2", execute=True, **flags)
    before = app.log("versions"), app.client.commits(app.id)

    for right in (each for each in needed if "-*" not in each or each.split()[0] not in ("READ", "DESCRIBE_CONFIGS")):
        kept = [each for each in needed if each != right]
        secured.grant(*kept, *[right.replace("READ", "DESCRIBE")] * right.startswith("READ"))
        refused = streamctl("rollback", to="snapshots", execute=True, expect=6, **flags).err
        assert right.split()[0].title().replace("_", "") in refused
        assert (app.log("versions"), app.client.commits(app.id)) == before

    secured.grant(*needed)
    streamctl("rollback", to="snapshots", execute=True, **flags)
    assert (app.latest("versions"), app.client.read(app.journal)) == ({b"a": b"1"}, [])
    app.restore()
    app.client.configure(app.changelog("versions"), {"cleanup.policy": "delete"})
    app.client.delete_records(app.changelog("versions"), 0, -1)
    app.client.configure(app.changelog("versions"), {"cleanup.policy": "compact"})
    secured.grant(*(each if "-*" in each else each.replace("READ", "DESCRIBE") for each in needed))
    streamctl("republish", state_dir=app.state_dir, execute=True, **flags)
    assert app.latest("versions") == {b"a": b"1"}


@pytest.mark.parametrize("command", ["rescale", "rename-store", "clone"])
def test_a_change_of_the_application_names_a_missing_acl_before_its_first_write(secured, tmp_path, command):
    app = Handmade(secured.client, tmp_path).add_store(
        "versions", [Sent(key, "1", START) for key in "abcdef"], "versioned"
    )
    app.add_store("other", [Sent("a", "2", START)])
    login = write_properties(Path("client.properties"), secured.settings_for("plain", "limited"))
    target, words, flags = app.id, [command], app.flags(b=None, command_config=login, execute=True)
    rights, of_original = list(ON_THE_PREFIX), []
    if command == "rescale":
        app.client.add_partitions(app.input, 2)
        flags["partitioner"], rights = "murmur2", [*rights, "ALTER"]
    elif command == "clone":
        flags["to_application_id"] = target = f"new{app.id}"
        of_original = [f"DESCRIBE GROUP {app.id}", f"READ TOPIC {app.id}-*", f"DESCRIBE_CONFIGS TOPIC {app.id}-*"]
        rights.remove("ALTER_CONFIGS")
    else:
        words += ["versions=other", "other=third"]
    needed = [
        *of_original,
        f"READ GROUP {target}",
        f"READ TOPIC {app.input}",
        *(f"{e} TOPIC {target}-*" for e in rights),
    ]
    before = app.contents(), {topic for topic in app.client.topics() if "streamctl" not in topic}

    for right in sorted(set(rights) - {"READ", "DESCRIBE_CONFIGS"}):
        secured.grant(*(each for each in needed if each != f"{right} TOPIC {target}-*"))
        assert right.title().replace("_", "") in streamctl(*words, expect=6, **flags).err
        assert (app.contents(), {topic for topic in app.client.topics() if "streamctl" not in topic}) == before

    if command == "clone":
        secured.grant(*(each.replace("READ", "DESCRIBE") if each in of_original else each for each in needed))
        assert app.id in streamctl(*words, expect=6, **flags).err
        assert not [topic for topic in app.client.topics() if topic.startswith(target) and "streamctl" not in topic]

    secured.grant(*needed)
    assert streamctl(*words, output="json", **flags).json["writes"]
