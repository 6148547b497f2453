import codecs

import pytest

from streamctl.auth.tls import Tls
from streamctl.errors import UsageError
from streamctl.textfile import read_text

ENCODINGS = {
    "UTF-8": (b"", "utf-8"),
    "UTF-8 with a mark": (codecs.BOM_UTF8, "utf-8"),
    "UTF-16 LE": (b"", "utf-16-le"),
    "UTF-16 LE with a mark": (codecs.BOM_UTF16_LE, "utf-16-le"),
    "UTF-16 BE": (b"", "utf-16-be"),
    "UTF-16 BE with a mark": (codecs.BOM_UTF16_BE, "utf-16-be"),
    "Latin-1": (b"", "latin-1"),
}
TEXTS = ["", "k", "café", "password=pä-§\x93\n", "\x1b[32mINFO\x1b[0m Topologies:\n", '<?xml encoding="koi8-r"?>é']


def saved(directory, text, encoding):
    mark, codec = ENCODINGS[encoding]
    (path := directory / "file").write_bytes(mark + text.encode(codec))
    return path


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_file_reads_as_it_was_written_and_logs_nothing(tmp_path, caplog, encoding):
    assert [read_text(saved(tmp_path, text, encoding), "file") for text in TEXTS] == TEXTS
    assert not caplog.records


@pytest.mark.parametrize("encoding", [each for each in ENCODINGS if each != "Latin-1"])
def test_text_beyond_latin_1_reads_too(tmp_path, encoding):
    assert read_text(saved(tmp_path, "id=東京🙂\r\nb\r", encoding), "file") == "id=東京🙂\nb\n"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pem_reads_in_every_encoding(tmp_path, encoding):
    pem = "-----BEGIN CERTIFICATE-----\nAAEC\n-----END CERTIFICATE-----\n"

    assert Tls.read({"ssl.ca.location": str(saved(tmp_path, f"# Société\n{pem}", encoding))}).trusted == pem


def test_a_binary_file_is_refused(tmp_path):
    (tmp_path / "file").write_bytes(b"PK\x03\x04\x00\x00\xff")

    with pytest.raises(UsageError, match="is not a text file"):
        read_text(tmp_path / "file", "keys file")
