import pytest

from streamctl.errors import UsageError
from streamctl.settings.properties import Properties
from streamctl.settings.quantities import parse_duration, parse_time


@pytest.mark.parametrize("text", ["PT1H30M", "pt90m", "90m", "1h30m", "1h 30m", "1.5h", "5400000ms", "P0DT5400S"])
def test_durations(text):
    assert parse_duration(text) == 5_400_000


@pytest.mark.parametrize("text", ["", "90", "P1M", "PT", "-1h", "1 hour", "h"])
def test_what_is_no_duration(text):
    with pytest.raises(UsageError):
        parse_duration(text)


@pytest.mark.parametrize(
    "text", ["1767323045500", "2026-01-02T03:04:05.5Z", "2026-01-02 03:04:05.500", "2026-01-02T08:34:05.5+05:30"]
)
def test_times(text):
    assert parse_time(text) == 1_767_323_045_500


@pytest.mark.parametrize("text", ["yesterday", "2026-02-30", "01/02/2026", "1969-12-31", "-1"])
def test_what_is_no_time(text):
    with pytest.raises(UsageError):
        parse_time(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "latin-1"])
def test_a_properties_file_reads_however_it_was_saved(tmp_path, encoding):
    text = "bootstrap.servers : a:1,\\\r\n   b:2 \r\n! comment\r\nstate.dir /data/é\r\n"
    (tmp_path / "file").write_bytes(text.encode(encoding))

    properties = Properties.load(tmp_path / "file", ["client.id=mine"])

    assert properties.connection(None, 1).for_librdkafka() == {"bootstrap.servers": "a:1,b:2", "client.id": "mine"}
    assert str(properties.state_dir(None)) == "/data/é"
