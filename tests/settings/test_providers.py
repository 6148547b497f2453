import random
import subprocess

import pytest

from streamctl.errors import UsageError
from streamctl.settings.properties import Properties
from tests.harness import jars

PACKAGE = "org.apache.kafka.common.config.provider"
DECLARED = f"""
config.providers=file,dir,env,vault
config.providers.file.class={PACKAGE}.FileConfigProvider
config.providers.dir.class={PACKAGE}.DirectoryConfigProvider
config.providers.env.class={PACKAGE}.EnvVarConfigProvider
config.providers.file.param.allowed.paths=HERE/open
config.providers.dir.param.allowed.paths=HERE/open
config.providers.env.param.allowlist.pattern=APP_.*
"""
FILLED = [
    "${file:HERE/open/s.properties:pw}",
    "${file:HERE/open/s.properties:a:b}",
    "${file:HERE/open/s.properties:again}",
    "${dir:HERE/open:token}",
    "${dir:HERE/open:link}",
    "a ${env:APP_USER}:${file:HERE/open/s.properties:pw} z",
    "${other:x:y}",
    "${APP_USER}",
]
REFUSED = {
    "${file:HERE/open/s.properties:absent}": "has no key absent",
    "${file:HERE/shut.properties:pw}": "allowed.paths does not allow",
    "${file:HERE/open/../shut.properties:pw}": "allowed.paths does not allow",
    "${file:HERE/open/link:pw}": "allowed.paths does not allow",
    "${file:pw}": "needs a path",
    "${dir:HERE/open:../shut.properties}": "has no file",
    "${dir:HERE:shut.properties}": "allowed.paths does not allow",
    "${env:NOT_APP_USER}": "allowlist.pattern does not allow",
    "${env:APP_UNSET}": "APP_UNSET is not set",
    "${vault:a:b}": "config.providers.vault.class",
}
JUDGE = """
import java.util.*;
import org.apache.kafka.common.config.*;

public class Judge {
    public static void main(String[] files) throws Exception {
        for (String file : files) {
            var spec = new ConfigDef().define("client.id", ConfigDef.Type.STRING, "", ConfigDef.Importance.LOW, "");
            var config = new AbstractConfig(spec, org.apache.kafka.common.utils.Utils.loadProps(file), false);
            System.out.println("=" + HexFormat.of().formatHex(config.getString("client.id").getBytes("UTF-8")));
        }
    }
}
"""


@pytest.fixture
def saved(tmp_path, monkeypatch):
    (tmp_path / "open").mkdir()
    (tmp_path / "open/s.properties").write_text("pw = s3cr\\u00e9t-é\na\\:b=colon\nagain=${env:APP_USER}\n")
    (tmp_path / "open/token").write_text("t0ken\n")
    (tmp_path / "shut.properties").write_text("pw=shut")
    (tmp_path / "open/link").symlink_to(tmp_path / "shut.properties")
    monkeypatch.setenv("APP_USER", "alice")
    monkeypatch.setenv("NOT_APP_USER", "bob")

    def save(text):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.properties"
        path.write_bytes((DECLARED + text).replace("HERE", str(tmp_path)).encode("latin-1"))
        return path

    return save


def spelling(seed):
    rng = random.Random(seed)
    pieces = [
        "a",
        " ",
        "\t",
        "=",
        ":",
        "#",
        "!",
        "é",
        '"',
        "\\\\",
        "\\n",
        "\\ ",
        "\\q",
        "\\u20ac",
        "\\u00a0",
        "\\\n  ",
        "\\\r\n",
    ]
    name = rng.choice(["client.id", "  client.id", "client\\.id", "client.\\\n  id", "\\u0063lient.id"])
    before = rng.choice(["", "# comment \\\n", "! comment\r", "client.id=earlier\r\n", "#---\n"])
    value = "".join(rng.choices(pieces, k=rng.randrange(12)))
    return before + name + rng.choice(["=", ":", " ", " = ", "\t:\t", "\f"]) + value + rng.choice(["\n", "\r\n", " \n"])


def test_kafka_reads_every_spelling_and_reference_alike(java, saved, tmp_path):
    read = [saved(spelling(seed)) for seed in range(300)] + [saved(f"client.id={each}") for each in FILLED]
    refused = [saved(f"client.id={each}") for each in REFUSED]
    (tmp_path / "Judge.java").write_text(JUDGE)

    command = [*jars.JAVA, "-cp", jars.tools_classpath(), tmp_path / "Judge.java", *read, *refused]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    kafkas = [bytes.fromhex(line[1:]).decode() for line in lines if line.startswith("=")]

    assert [Properties.load(file).values["client.id"] for file in read] == kafkas[: len(read)]
    assert kafkas[len(read) :] == [each.replace("HERE", str(tmp_path)) for each in REFUSED]


@pytest.mark.parametrize(("reference", "cause"), [*REFUSED.items(), ("${env:APP_USER:default}", "neither a path")])
def test_a_reference_that_cannot_be_filled_fails_only_where_it_is_needed(saved, reference, cause):
    properties = Properties.load(saved(f"db.password={reference}\nsasl.jaas.config={reference}\napplication.id=shop"))

    assert properties.application_id(None) == "shop"
    with pytest.raises(UsageError, match=rf"sasl\.jaas\.config \(.*:10\).*{cause}"):
        properties.connection("a:1", 1)


def test_a_flag_or_an_assignment_stands_in_for_what_cannot_be_filled(saved):
    file = saved("bootstrap.servers=${env:APP_UNSET}\nstate.dir=${env:APP_UNSET}\nclient.id=${env:APP_UNSET}")

    properties = Properties.load(file, ["client.id=${env:APP_USER}"])

    assert properties.connection("a:1", 1).properties["client.id"] == "alice"
    assert properties.state_dir(file.parent) == file.parent
    with pytest.raises(UsageError, match="APP_UNSET"):
        properties.connection(None, 1)


def test_an_error_does_not_quote_what_a_provider_gave(saved):
    with pytest.raises(UsageError) as raised:
        Properties.load(saved("bootstrap.servers=${file:HERE/open/s.properties:pw}")).connection(None, 1)

    assert "s3cr" not in raised.value.message
    assert raised.value.__suppress_context__
