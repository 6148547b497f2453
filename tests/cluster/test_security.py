"""Every login, every way of getting one wrong, and the ACLs of docs/security.md, against one real broker."""

from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient

from tests.harness.application import Application
from tests.harness.broker import write_properties
from tests.harness.certificates import Stores
from tests.harness.cli import streamctl
from tests.harness.foo import Foo
from tests.harness.identity_provider import token_endpoint
from tests.harness.orders import orders
from tests.harness.secured import ALLOWED_URLS, CLUSTER, EVERY_TOPIC, SECRETS, SecuredBroker
from tests.harness.stores import dump_state
from tests.harness.waiting import PATIENCE

LOGINS = ["tls", "mutual-jks", "mutual-pkcs12", "mutual-pem", "plain", "scram", "scram-256", "oauth"]
FOR_EVER = "10m"
"""As the timeout, it shows that a failure was not waited out."""


@pytest.fixture(scope="module")
def secured(java, tmp_path_factory):
    home = tmp_path_factory.mktemp("secured")
    with token_endpoint() as url, SecuredBroker(home / "broker", Stores(home), url) as broker:
        yield broker


@pytest.fixture(scope="module")
def shop(secured, tmp_path_factory):
    """A real application, which has run with SCRAM over TLS and a JKS trust store."""
    app = Application(secured.client, tmp_path_factory.mktemp("shop"), settings=secured.settings_for("scram"))
    app.create_inputs()
    secured.client.send(app.topic("orders"), orders(seed=1, count=60))
    app.process()
    return app


@pytest.fixture(scope="module")
def rows(shop):
    """What a restore with no security at all writes."""
    streamctl("restore", b=shop.client.address, application_id=shop.id, **_restoring(shop, shop.home / "open"))
    return dump_state(shop.home / "open" / shop.id)


def _restoring(shop, state_dir, workers=1):
    return {"state_dir": state_dir, "kafka_version": "4.4", "jobs": workers, "layout": _layout(shop)}


def _layout(shop):
    if not (path := shop.home / "layout.toml").exists():
        run("discover", shop.home / "streams.properties", like=shop.state_dir, save=path)
        assert not [secret for secret in SECRETS if secret in path.read_text()]
    return path


def run(command, settings, **flags):
    """With a file, or with settings that are first written to one."""
    file = write_properties(Path("client.properties"), settings) if isinstance(settings, dict) else settings
    result = streamctl(*command.split(), command_config=file, debug=True, **flags)
    assert not [secret for secret in SECRETS if secret in result.out + result.err]
    return result


def test_the_file_that_the_application_ran_with_works_unchanged(shop, rows, tmp_path, fold_path):
    file = shop.home / "streams.properties"

    run("restore", file, **_restoring(shop, tmp_path / "state", workers=2))
    run("reset", file, all_input_topics=True, dry_run=True, save_plan=tmp_path / "plan")

    assert dump_state(tmp_path / "state" / shop.id) == rows != {}
    assert not [secret for secret in SECRETS if secret in (tmp_path / "plan").read_text()]


@pytest.mark.parametrize("login", ["tls", "mutual-jks", "plain", "oauth", "client-assertion", "jwt-bearer"])
def test_an_application_is_restored_and_reset_with_its_own_file(secured, tmp_path, login):
    app = Application(secured.client, tmp_path, settings=secured.settings_for(login))
    allowed_files = f"-D{ALLOWED_URLS.replace('urls', 'files')}={secured.stores.home / 'assertion.pem'}"
    app.jvm_options = (f"-D{ALLOWED_URLS}={secured.token_url}", allowed_files)
    app.create_inputs(partitions=1)
    secured.client.send(app.topic("orders"), orders(seed=2, count=20))
    app.process()
    file = app.home / "streams.properties"

    run("restore", file, state_dir=tmp_path / "new", like=app.state_dir, kafka_version="4.4")
    assert dump_state(tmp_path / "new" / app.id).keys() == dump_state(app.state_dir / app.id).keys() != set()
    run("reset", file, all_input_topics=True, execute=True)
    assert app.changelog("last-order") not in secured.client.topics()


@pytest.mark.parametrize("login", LOGINS)
def test_restore_and_compaction_take_every_login(secured, shop, rows, tmp_path, login, fold_path):
    settings = shop.settings | {name: "" for name in shop.settings if "sasl" in name} | secured.settings_for(login)
    workers = 2 if login in ("mutual-jks", "oauth") else 1

    run("restore", settings, **_restoring(shop, tmp_path / "state", workers))

    assert dump_state(tmp_path / "state" / shop.id) == rows
    assert "last-order" in run("compaction", settings, output="json", jobs=1).out


@pytest.mark.parametrize("login", ["oidc", "jwt-bearer", "azure"])
def test_the_logins_that_librdkafka_has_built_in_work_on_either_path(secured, shop, rows, tmp_path, login, fold_path):
    settings = secured.librdkafka_settings_for(login)
    assert shop.output in AdminClient(settings).list_topics(timeout=PATIENCE).topics, "librdkafka itself takes them"
    settings["ssl.ca.pem"] = settings["ssl.ca.pem"].replace("\n", "\\n")

    run("restore", settings, **_restoring(shop, tmp_path / "state"))

    assert dump_state(tmp_path / "state" / shop.id) == rows
    assert "last-order" in run("compaction", settings, application_id=shop.id, output="json", jobs=1).out


@pytest.mark.parametrize("login", LOGINS)
def test_reset_takes_every_login(secured, tmp_path, login):
    foo = Foo(secured.client, tmp_path / "state")

    result = run("reset", secured.settings_for(login), **foo.flags(b=None))

    assert (foo.topics(), secured.client.commits(foo.id)) == (set(), {(foo.input, 0): 0})
    assert "ACLs" not in result.out + result.err


def _mistakes(secured):
    of, at = secured.settings_for, secured.at
    other_name = {"bootstrap.servers": at["TLS"].replace("127.0.0.1", "localhost")}
    only_plain = {"bootstrap.servers": secured.sasl_address, "security.protocol": "SASL_PLAINTEXT"}
    no_scope = of("oauth")["sasl.jaas.config"].replace('scope="kafka"', "")
    return {
        "Invalid username or password": of("plain", password="wrong"),
        "invalid credentials": of("scram", password="wrong"),
        "HTTP 401 (invalid_client)": of("oauth", password="wrong"),
        "HTTP 401": of("jwt-bearer") | {"sasl.oauthbearer.assertion.claim.iss": "stranger"},
        "invalid_token": of("oauth") | {"sasl.jaas.config": no_scope},
        "does not offer SCRAM-SHA-256": of("scram-256") | only_plain,
        "is not trusted": of("tls") | secured.stores.trust("stranger.pem"),
        "another host name": of("tls") | other_name,
        "client certificate": of("tls") | {"bootstrap.servers": at["MUTUAL"]},
        "expects TLS": {"bootstrap.servers": at["TLS"]},
        "does not use TLS": of("tls") | {"bootstrap.servers": secured.address},
        "expects a SASL login": of("tls") | {"bootstrap.servers": at["LOGIN"]},
        "takes no SASL login": of("plain") | {"bootstrap.servers": at["TLS"]},
        "refused the TLS handshake": of("tls") | {"ssl.enabled.protocols": "TLSv1.3"},
    }


def test_each_mistake_is_exit_6_with_its_cause(secured):
    for cause, settings in _mistakes(secured).items():
        result = run("compaction", settings, application_id="any", timeout=FOR_EVER, output="json", expect=6)

        assert cause in result.out


def test_the_host_check_can_be_turned_off(secured, shop):
    settings = _mistakes(secured)["another host name"] | {"ssl.endpoint.identification.algorithm": ""}

    assert "last-order" in run("compaction", settings, application_id=shop.id, output="json", jobs=1).out


def test_records_are_read_with_the_restore_consumers_login(secured, shop, tmp_path, fold_path):
    wrong = secured.settings_for("scram", password="wrong")["sasl.jaas.config"]
    settings = shop.settings | {"restore.consumer.sasl.jaas.config": wrong}

    result = run("restore", settings, **_restoring(shop, tmp_path / "state"), timeout=FOR_EVER, expect=6)

    assert "refused the login" in result.err


def test_the_acls_for_reading_are_enough_and_read_is_needed(secured, shop, rows, tmp_path, fold_path):
    settings = secured.settings_for("plain", "limited") | {"application.id": shop.id}
    flags, describe = _restoring(shop, tmp_path / "state"), f"DESCRIBE_CONFIGS TOPIC {shop.id}-*"
    group = f"DESCRIBE GROUP {shop.id}"

    secured.grant(f"DESCRIBE TOPIC {shop.id}-*", describe, group)
    assert "Access was denied" in run("restore", settings, **flags, timeout=FOR_EVER, expect=6).err
    secured.grant(f"READ TOPIC {shop.id}-*", describe, group)
    run("restore", settings, **flags)
    for command in ("discover", "compaction", "tombstones"):
        run(command, settings)
    run("verify", settings, state_dir=tmp_path / "state", layout=_layout(shop))
    run("inspect-store", settings, store="last-order", from_changelog=True, layout=_layout(shop))
    secured.grant(f"READ TOPIC {shop.id}-*", describe, group, f"DESCRIBE TOPIC {shop.topic('orders')}")
    run("doctor", settings, state_dir=shop.state_dir, kafka_version="4.4")
    run("checkpoint show", settings, state_dir=shop.state_dir)
    run("snapshot create", settings, layout=_layout(shop), to=tmp_path / "snapshots")

    assert dump_state(tmp_path / "state" / shop.id) == rows


def test_a_hidden_topic_never_passes_for_an_absent_one(secured, shop, tmp_path):
    settings = secured.settings_for("plain", "limited") | {"application.id": shop.id}
    changelog, state = shop.changelog("last-order"), {"state_dir": shop.state_dir}
    secured.grant(f"DESCRIBE GROUP {shop.id}")

    for command, flags in (
        ("restore", _restoring(shop, tmp_path / "state") | {"missing_ok": True}),
        ("snapshot create", {"layout": _layout(shop), "to": tmp_path / "snapshots", "missing_ok": True}),
        ("compaction", {"missing_ok": True}),
        ("compaction", {"topic": changelog}),
        ("tombstones", {"topic": changelog, "key": "k", "missing_ok": True}),
        ("doctor", state | {"kafka_version": "4.4"}),
        ("checkpoint show", state),
        ("verify", state),
    ):
        assert "Access was denied" in run(command, settings, **flags, expect=6).err


def test_a_reset_needs_each_of_its_acls_before_it_changes_anything(secured, tmp_path):
    foo, settings = Foo(secured.client, tmp_path / "state"), secured.settings_for("plain", "limited")
    seeing = [f"DESCRIBE TOPIC {foo.id}-*"]
    needed, before = [f"READ GROUP {foo.id}", f"READ TOPIC {foo.input}", f"DELETE TOPIC {foo.id}-*"], foo.everything()

    for lacking in needed:
        others = [right for right in needed if right != lacking]
        for weaker in ([], ["DESCRIBE " + lacking.partition(" ")[2]]):
            secured.grant(*seeing, *others, *weaker)
            result = run("reset", settings, **foo.flags(b=None), timeout=FOR_EVER, expect=6)
            assert lacking.split()[2].rstrip("*") in result.err
            assert foo.everything() == before
    secured.grant(*needed)
    assert "Delete on group" in run("reset", settings, **foo.flags(b=None, delete_group=True), expect=6).err
    saving = [f"READ TOPIC {foo.id}-*", f"DESCRIBE_CONFIGS TOPIC {foo.id}-*"]
    secured.grant(*needed, f"DELETE GROUP {foo.id}", EVERY_TOPIC, *saving)
    run("reset", settings, **foo.flags(b=None, delete_group=True, backup_dir=tmp_path / "backup"))
    foo.create("s-changelog")
    secured.grant(*needed)
    run("reset", settings, **foo.flags(b=None))

    assert (foo.topics(), secured.client.commits(foo.id)) == (set(), {(foo.input, 0): 0})


def test_a_reset_says_what_acls_may_hide(secured, tmp_path):
    foo, _ = Foo(secured.client, tmp_path / "state"), Foo(secured.client, tmp_path / "other")
    own = [f"READ GROUP {foo.id}", f"READ TOPIC {foo.input}"]

    def warnings(*rights):
        secured.grant(*own, *rights)
        flags = foo.flags(b=None, execute=False, dry_run=True, output="json")
        result = run("reset", secured.settings_for("plain", "limited"), **flags)
        return result.out + result.err

    assert "hiding other applications" in warnings(f"DELETE TOPIC {foo.id}-*")
    assert "hiding internal topics" in warnings(CLUSTER, f"DELETE TOPIC {foo.changelog}")
    assert "ACLs hide what the groups" in warnings(CLUSTER, f"DELETE TOPIC {foo.id}-*")
    assert "ACLs" not in warnings(CLUSTER, EVERY_TOPIC, "DESCRIBE GROUP foo*", "DESCRIBE GROUP app*")


def test_no_key_is_gone_while_some_of_the_application_s_topics_may_be_hidden(secured, shop):
    settings = secured.settings_for("plain", "limited") | {"application.id": shop.id}
    secured.grant(f"READ TOPIC {shop.changelog('last-order')}", f"DESCRIBE GROUP {shop.id}")

    assert "may be hidden" in run("tombstones", settings, key="nobody", jobs=1, expect=6).err
    run("tombstones", settings, key="nobody", store="last-order", jobs=1)
    warnings = run("tombstones", settings, jobs=1).err
    assert "Hidden ones are not counted" in warnings
    assert "neither seen nor checked" in warnings


def test_doctor_says_what_acls_keep_it_from_checking(secured, shop, tmp_path):
    settings = secured.settings_for("plain", "limited") | {"application.id": shop.id}
    (same := tmp_path / "same.txt").write_text(shop.describe())
    (renamed := tmp_path / "renamed.txt").write_text(same.read_text().replace("last-order", "newest"))
    own = [topic for topic in secured.client.topics() if topic.startswith(shop.id) and "last-order" not in topic]
    rights = [f"DESCRIBE GROUP {shop.id}", *(f"READ TOPIC {topic}" for topic in own)]

    secured.grant(*rights, f"READ TOPIC {shop.changelog('last-order')}")
    left_out = run("doctor", settings, topology=same, output="json").json["left_out"]
    secured.grant(*rights, f"READ TOPIC {shop.changelog('newest')}")

    assert any(each["check"] == "changelog-policy" and "DescribeConfigs" in each["needs"] for each in left_out)
    assert any(each["check"] == "orphaned-topic" and "Describe every topic" in each["needs"] for each in left_out)
    for topology in (same, renamed):
        assert "Access was denied" in run("doctor", settings, topology=topology, expect=6).err
