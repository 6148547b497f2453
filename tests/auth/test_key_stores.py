import random

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from streamctl.auth.tls import Tls, tls_context
from streamctl.errors import UsageError
from tests.harness.certificates import KEY_PASSWORD, Stores


@pytest.fixture(scope="module")
def stores(java, tmp_path_factory):
    return Stores(tmp_path_factory.mktemp("stores"))


@pytest.mark.parametrize("name", ["trust.jks", "trust.p12", "ca.pem"])
def test_a_trust_store_is_told_by_its_content(stores, name):
    assert Tls.read(stores.trust(name) | {"ssl.truststore.type": "JKS"}).trusted == stores.authority.chain_pem


@pytest.mark.parametrize("name", ["client.jks", "client.p12", "client.pem"])
def test_a_key_store_gives_its_key_and_whole_chain(stores, name):
    chain, key = Tls.read(stores.identity(name)).identity

    assert chain == stores.client.chain_pem
    assert load_pem_private_key(key.encode(), None).private_numbers() == stores.client.key.private_numbers()


@pytest.mark.parametrize("kind", ["JKS", "PKCS12", "PEM"])
def test_a_store_with_two_keys_is_refused(stores, kind):
    with pytest.raises(UsageError, match="it holds 2 private keys, and must hold one"):
        Tls.read(stores.identity(stores.with_two_keys(kind)))


def test_librdkafkas_names_give_the_same(stores):
    settings = {"ssl.ca.location": str(stores.home / "ca.pem"), "ssl.key.location": str(stores.home / "client.pem")}
    settings |= {"ssl.certificate.pem": stores.client.chain_pem, "ssl.key.password": KEY_PASSWORD}

    assert Tls.read(settings) == Tls.read(stores.trust() | stores.identity())


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("client.jks", {"ssl.keystore.password": "hunter2"}, "its password is wrong"),
        ("client.jks", {"ssl.key.password": "hunter2"}, "ssl.key.password, is wrong"),
        ("client.p12", {"ssl.keystore.password": "hunter2"}, "its password is wrong"),
        ("client.pem", {"ssl.key.password": "hunter2"}, "ssl.key.password is wrong"),
        ("trust.jks", {}, "no private key"),
        ("ca.pem", {}, "no private key"),
        ("absent", {}, "No such file"),
        ("any", {"ssl.keystore.location": "-----BEGIN PRIVATE KEY-----hunter2"}, "No such file"),
    ],
)
def test_a_store_that_cannot_be_used_is_named_with_the_cause(stores, name, changes, cause):
    with pytest.raises(UsageError, match=f"ssl.keystore.location.*{cause}") as raised:
        tls_context(stores.identity(name) | changes)

    assert "hunter2" not in raised.value.message


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["client.jks", "trust.jks", "client.pem"])
def test_a_damaged_store_is_used_or_refused(stores, tmp_path, name):
    whole, chance, refused = (stores.home / name).read_bytes(), random.Random(name), 0
    # With no password for the store, no digest stops the damage before it is parsed.
    kind = "truststore" if name.startswith("trust") else "keystore"
    settings = {f"ssl.{kind}.location": str(tmp_path / name), "ssl.key.password": KEY_PASSWORD}
    settings |= {"ssl.ca.pem": stores.authority.chain_pem} if kind == "keystore" else {}
    for _ in range(400):
        at, size = chance.randrange(len(whole)), chance.choice([1, 1, 4, len(whole)])
        (tmp_path / name).write_bytes(whole[:at] + chance.randbytes(min(size, 4)) + whole[at + size :])
        try:
            tls_context(settings)
        except UsageError:
            refused += 1

    assert refused > 100
