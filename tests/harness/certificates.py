"""An authority, a broker and a client, in every kind of store. keytool makes those that Java reads."""

import ipaddress
import subprocess
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat, pkcs12

STORE_PASSWORD, KEY_PASSWORD = "store-s3cret", "key-s3cret"


class Party:
    def __init__(self, name, issuer=None, *, signs=False):
        self.key, self.name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
        signer, now, day = issuer or self, datetime.now(UTC), timedelta(days=1)
        address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
        self.certificate = (
            x509.CertificateBuilder(
                signer.name, self.name, self.key.public_key(), x509.random_serial_number(), now - day, now + day
            )
            .add_extension(x509.BasicConstraints(signs, None), critical=True)
            .add_extension(address, critical=False)
            .sign(signer.key, hashes.SHA256())
        )
        self.chain = [self.certificate, *(issuer.chain if issuer else [])]
        self.chain_pem = b"".join(each.public_bytes(Encoding.PEM) for each in self.chain).decode()
        locked = BestAvailableEncryption(KEY_PASSWORD.encode())
        self.key_pem = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, locked).decode()

    def pkcs12(self):
        locked = BestAvailableEncryption(STORE_PASSWORD.encode())
        return pkcs12.serialize_key_and_certificates(b"own", self.key, self.certificate, self.chain[1:], locked)


class Stores:
    """The client's certificate comes from an intermediate authority, so a broker needs its whole chain."""

    def __init__(self, home):
        self.home, self.authority = home, Party("authority", signs=True)
        self.client = Party("operator", Party("intermediate", self.authority, signs=True))
        (home / "ca.pem").write_text(self.authority.chain_pem)
        (home / "stranger.pem").write_text(Party("stranger", signs=True).chain_pem)
        (home / "client.pem").write_text(self.client.key_pem + self.client.chain_pem)
        (home / "broker.p12").write_bytes(Party("broker", self.authority).pkcs12())
        (home / "source.p12").write_bytes(self.client.pkcs12())
        for kind, suffix, key_password in (("JKS", "jks", KEY_PASSWORD), ("PKCS12", "p12", STORE_PASSWORD)):
            self._keytool(f"-importcert -file ca.pem -keystore trust.{suffix} -storetype {kind} -storepass")
            self._keytool(
                f"-importkeystore -srckeystore source.p12 -srcstorepass {STORE_PASSWORD} -srcalias own "
                f"-destkeystore client.{suffix} -deststoretype {kind} -destkeypass {key_password} -deststorepass"
            )

    def trust(self, name="trust.jks"):
        return {"ssl.truststore.location": str(self.home / name), "ssl.truststore.password": STORE_PASSWORD}

    def identity(self, name="client.jks"):
        own = {} if name.endswith(".p12") else {"ssl.key.password": KEY_PASSWORD}
        return {"ssl.keystore.location": str(self.home / name), "ssl.keystore.password": STORE_PASSWORD, **own}

    def with_two_keys(self, kind):
        """The name of a new key store."""
        name = f"two.{kind}"
        if kind == "PEM":
            (self.home / name).write_text(self.client.key_pem + self.authority.key_pem + self.client.chain_pem)
            return name
        for who in ("one", "other"):
            self._keytool(
                f"-genkeypair -keyalg EC -alias {who} -dname CN={who} -keypass {STORE_PASSWORD} "
                f"-keystore {name} -storetype {kind} -storepass"
            )
        return name

    def _keytool(self, flags):
        command = ["keytool", "-J-XX:TieredStopAtLevel=1", *flags.split(), STORE_PASSWORD, "-noprompt"]
        subprocess.run(command, cwd=self.home, capture_output=True, check=True)
