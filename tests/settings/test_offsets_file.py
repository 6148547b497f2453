import pytest

from streamctl.errors import UsageError
from streamctl.settings.offsets_file import read_offsets_file
from streamctl.settings.topic_lists import parse_topic_list


@pytest.mark.parametrize(
    "text",
    [
        "a,0,5\nb.c,1,1234",
        "\ufeffTopic,Partition,Offset\r\na,0,5\r\n\r\nb.c,1,1234\r\n",
        " a ; 0 ; 5 ;\n;;;\nb.c;1;1234;\n",
        'sep=,\n"a","0","5"\n# a comment\n"b.c", "1", "1234"\na,0,5\n',
        "Offsets before the release\n\noffset\ttopic\tlag\tpartition\n5\ta\t9\t0\n1234.0\tb.c\t9\t1\n",
    ],
)
def test_it_reads_as_people_save_it(tmp_path, text):
    (tmp_path / "file").write_bytes(text.encode())

    assert read_offsets_file(tmp_path / "file") == {("a", 0): 5, ("b.c", 1): 1234}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no offset"),
        ("a 0 5\nb,1,2", "Line 1"),
        ("a,0,1,234", "Line 1 .* 3 fields"),
        ("topic,offset,partition\na,1,234,0", "Line 2 .* 3 fields"),
        ("a,0,1\n,1,2", "Line 2 .* no topic's name"),
        ("a;0;1.234", "the offset '1.234'"),
        ("a,0,1.2E+07", "the offset '1.2E"),
        ("a,0,5\na,0,6", "Line 2 .* second, different offset"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)

    with pytest.raises(UsageError, match=cause):
        read_offsets_file(tmp_path / "file")


def test_topic_lists():
    assert parse_topic_list(["a:0,1, b,7,c:2", "c:3", "b:0"]) == {"a": {0, 1}, "b": None, "7": None, "c": {2, 3}}
    with pytest.raises(UsageError, match="names no partition"):
        parse_topic_list(["a:x"])
