import pytest

from streamctl.errors import UsageError
from streamctl.operations.reset.offsets_file import parse_topic_list, read_offsets_file


@pytest.mark.parametrize(
    "text",
    [
        "a,0,5\nb.c,1,1234",
        "\ufeffTopic,Partition,Offset\r\na,0,5\r\n\r\nb.c,1,1234\r\n",
        " a ; 0 ; 5 ;\n;;;\nb.c;1;1234;\n",
        'sep=,\n"a","0","5"\n# a comment\n"b.c", "1", "1234"\na,0,5\n',
        "Offsets before the release\n\noffset\ttopic\tlag\tpartition\n5\ta\t9\t0\n1234.0\tb.c\t9\t1\n",
        "shop,a,0,5\naudit,a,0,7\naudit,z,0,1\nshop,b.c,1,1234\n\n",
        '"an audit, nightly";a;0;7;\nshop;a;0;5;\nshop;b.c;1;1234;\n',
        "group,topic,partition,offset\nshop,a,0,5\naudit,a,1,9\nshop,b.c,1,1234\n",
        "Topic,Partition,Current offset,Log end offset,Consumer group\na,0,5,9,shop\na,1,9,9,audit\nb.c,1,1234,9,shop",
        "WARN: No action will be performed as the --execute option is missing.\na,0,5\nb.c,1,1234\n",
        "a:0:5\nb.c:1:1234\n",
        "$ kafka-consumer-groups --describe --all-groups\n\nConsumer group 'audit' has no active members.\n\n"
        "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID\n"
        "audit a     0         7              9              2   -           -    -\n"
        "\nWarning: Consumer group 'shop' is rebalancing.\n\n"
        "GROUP TOPIC PARTITION CURRENT-OFFSET LOG-END-OFFSET LAG CONSUMER-ID HOST CLIENT-ID\n"
        "shop  a     0         5              9              4   c-1         /h   my client\n"
        "shop  a     1         -              9              -   c-1         /h   my client\n"
        "shop  b.c   1         1234           2000           766 -           -    -\n",
        "TOPIC  PARTITION  NEW-OFFSET\na      0          5\nb.c    1          1234\n",
    ],
)
def test_it_reads_as_people_save_it(tmp_path, text):
    (tmp_path / "file").write_bytes(text.encode())

    assert read_offsets_file(tmp_path / "file", "shop") == {("a", 0): 5, ("b.c", 1): 1234}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no offset"),
        ("a 0 5\nb,1,2", "Line 1"),
        ("a,0,1,234", "Line 1 .* 3 fields"),
        ("topic,offset,partition\na,1,234,0", "Line 2 .* 3 fields"),
        ("a,0,1\n,1,2", "Line 2 .* not a valid topic name"),
        ("a;0;1.234", "the offset '1.234'"),
        ("a,0,1.2E+07", "the offset '1.2E"),
        ("a,0,5\na,0,6", "Line 2 .* second, different offset"),
        ("audit,a,0,5\nbilling,a,0,6", "no offset of application shop, only of audit, billing"),
        ("group,topic,partition,offset\nshop,a,0,5\n,a,1,6", "Line 3 .* names no group"),
        ("shop,a,0,5\na,1,6", "Line 2 .* 4 fields"),
        ("a,1,6\naudit,a,0,5", "Line 2 .* 3 fields"),
        ("shop,a,0,1,234", "Line 1 .* 4 fields"),
        ("GROUP TOPIC PARTITION OFFSET-LAG\nshop a 0 5", "no column of offsets"),
        ("topic,partition,current-offset,new-offset\na,0,5,6", "more than one column of offsets"),
        ("GROUP TOPIC PARTITION NEW-OFFSET\nshop a 0 5 shop a 1 6", "Line 2 .* 4 fields"),
        ("GROUP TOPIC PARTITION NEW-OFFSET\nshop a 0 5\nError: it failed", "Line 3 .* 4 fields"),
        ("a:0:5\na:1:", "Line 2 .* the offset ''"),
        (
            "Following input topics offsets will be reset to (for consumer group x)\nTopic: a Partition: 0 Offset: 5",
            "only of x",
        ),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(tmp_path, text, cause):
    (tmp_path / "file").write_text(text)

    with pytest.raises(UsageError, match=cause):
        read_offsets_file(tmp_path / "file", "shop")


def test_topic_lists():
    assert parse_topic_list(["a:0,1, b,7,c:2", "c:3", "b:0"]) == {"a": {0, 1}, "b": None, "7": None, "c": {2, 3}}
    with pytest.raises(UsageError, match="names no partition"):
        parse_topic_list(["a:x"])
