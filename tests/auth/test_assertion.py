import json

import jwt
import pytest

from streamctl.auth.oauth import Assertion
from streamctl.errors import UsageError
from tests.harness.certificates import KEY_PASSWORD, Party

CLIENT = Party("client")
SIGNING = {"algorithm": "ES256", "private.key.pem": CLIENT.key_pem, "private.key.passphrase": KEY_PASSWORD}


def assertion(settings):
    return Assertion({f"sasl.oauthbearer.assertion.{name}": str(value) for name, value in settings.items()}).text()


@pytest.mark.parametrize("key", [CLIENT.key_pem, "".join(CLIENT.key_pem.splitlines()[1:-1])], ids=["pem", "base64"])
def test_the_template_beats_the_settings_and_the_clock_beats_both(tmp_path, key):
    template = {"header": {"kid": "k1", "alg": "none"}, "payload": {"sub": "filed", "exp": 1, "team": "shop"}}
    (tmp_path / "template").write_text(json.dumps(template), encoding="utf-8-sig")
    claims = {"claim.sub": "set", "claim.iss": "app", "claim.exp.seconds": 90, "claim.jti.include": "true"}

    text = assertion(SIGNING | claims | {"private.key.pem": key, "template.file": tmp_path / "template"})

    found = jwt.decode(text, CLIENT.key.public_key(), ["ES256"], {"require": ["jti"]})
    assert jwt.get_unverified_header(text) == {"alg": "ES256", "typ": "JWT", "kid": "k1"}
    assert (found["sub"], found["iss"], found["team"]) == ("filed", "app", "shop")
    assert (found["exp"] - found["iat"], found["iat"] - found["nbf"]) == (90, 60)


def test_a_file_is_sent_as_it_is(tmp_path):
    (tmp_path / "assertion").write_text("a.b.c\r\n")

    assert assertion(SIGNING | {"file": tmp_path / "assertion"}) == "a.b.c"


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ({"algorithm": "HS256"}, "RS256 or ES256"),
        ({"algorithm": "RS256"}, "Cannot sign the assertion with"),
        ({"private.key.passphrase": "hunter2"}, "passphrase is wrong"),
        ({"private.key.pem": ""}, "needs"),
        ({"claim.exp.seconds": "soon"}, "claim.exp.seconds"),
        ({"template.file": __file__}, "not a JSON object"),
    ],
)
def test_a_mistake_is_named(changed, named):
    with pytest.raises(UsageError, match=named) as raised:
        assertion(SIGNING | changed)

    assert "hunter2" not in str(raised.value)
