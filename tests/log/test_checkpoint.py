import pytest

from streamctl.errors import DamagedError
from streamctl.log.checkpoint import read_checkpoint


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_either_platform_s_file_reads(tmp_path, newline):
    (tmp_path / "file").write_bytes(newline.join([b"0", b"2", b"a-b 0 5", b"c 12 -4", b""]))

    assert read_checkpoint(tmp_path / "file") == {("a-b", 0): 5, ("c", 12): -4}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1: the file is empty"),
        ("1\n0\n", "line 1: expected version 0"),
        ("0\n", "line 2: expected the number"),
        ("0\n2\nt 0 5\n", "line 2: it announces 2 entries but has 1"),
        ("0\n1\nt 0\n", "line 3"),
        ("0\n1\nt 0 5\n\n", "line 4"),
    ],
)
def test_each_fault_is_told_with_its_line(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)

    with pytest.raises(DamagedError, match=cause):
        read_checkpoint(tmp_path / "file")
