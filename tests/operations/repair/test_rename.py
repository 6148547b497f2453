"""Rename on a real broker, with stores that are made by hand."""

import shutil

import pytest

from tests.harness.application import unique
from tests.harness.cli import report, streamctl
from tests.harness.client import Sent
from tests.harness.orders import START
from tests.harness.proxy import Proxy, after
from tests.harness.registry import running_registry
from tests.harness.repairs import Handmade, follow, killed_and_finished, long

WINDOW = b"k" + long(START) + bytes(4)
SHIFT = ("a=b", "b=c")


def shifting(client, home):
    """The table a takes the name of the window store b."""
    app = Handmade(client, home).add_store("a", [Sent("k", "of a", START)])
    app.add_store("b", [Sent(WINDOW, "of b", START)], "timestamped-window").restore()
    return app


def rename(app, *pairs, **flags):
    return report("rename-store", *pairs, **app.flags(state_dir=app.state_dir, execute=True) | flags)


def refusal(app, code, *pairs, **flags):
    before = app.contents()
    message = streamctl("rename-store", *pairs, expect=code, **app.flags(execute=True) | flags).err
    assert app.contents() == before
    return message


def assert_shifted(app, rows):
    assert [app.latest(store) for store in "abc"] == [{b"k": b"of a"}, {b"k": b"of a"}, {WINDOW: b"of b"}]
    assert [app.settings(store)["cleanup.policy"] for store in "bc"] == ["compact", "compact,delete"]
    assert app.rows() == {path.replace("/b", "/c").replace("/a", "/b"): found for path, found in rows.items()}


@pytest.fixture
def app(client, tmp_path):
    return shifting(client, tmp_path)


def test_all_pairs_apply_at_once_and_the_printed_command_undoes_them(app, tmp_path):
    before, rows, settings = app.contents(), app.rows(), app.settings("b")
    missed = shutil.copytree(app.state_dir, tmp_path / "missed")

    done = rename(app, *SHIFT)

    assert_shifted(app, rows)
    assert done["outdated_stores"] == ["b"]
    assert "behind-log-start" in app.findings(missed)
    undone = follow(*done["undo"])
    assert (app.contents(), app.rows(), app.settings("b"), app.findings()) == (before, rows, settings, set())
    follow(*undone["undo"])
    assert_shifted(app, rows)


def test_the_old_changelog_is_not_said_to_be_of_a_store_in_memory(app):
    shown = streamctl("rename-store", "a=c", **app.flags(state_dir=app.state_dir, execute=True))

    plan = report("republish", b=app.client.address, state_dir=app.state_dir, dry_run=True)

    assert "To undo the rename: streamctl rollback" in shown.out + shown.err
    assert [each["reason"].partition(";")[0] for each in plan["left_out"]] == ["no given disk has a copy"]


def test_a_second_run_does_not_swap_back_and_a_name_that_has_records_is_not_taken(app):
    assert "have records already" in refusal(app, 8, "a=b")
    assert "no store or repartition topic x" in refusal(app, 5, "x=y")
    assert "would all become" in refusal(app, 2, "a=c", "b=c")
    assert "nothing to rename" in refusal(app, 2)
    done = rename(app, "a=b", "b=a")

    assert "carried out already" in refusal(app, 8, "a=b", "b=a")

    follow(*done["undo"])
    rename(app, "a=b", overwrite=True)
    assert app.latest("b") == {b"k": b"of a"}


def test_a_disk_that_lags_is_rebuilt_under_the_new_name(app):
    app.write("a", [Sent("later", "of a", START)])

    done = rename(app, "a=c")

    assert done["local"][-1]["reason"] == "from task 0_0, and c from the changelog"
    assert report("inspect-store", state_dir=app.state_dir, store="c", count=True)["count"] == 2


def topology(app, *subtopologies):
    """Each sub-topology is a topic, and the stores that read it."""
    lines = ["Topologies:"]
    for number, (topic, *stores) in enumerate(subtopologies):
        lines += [f"  Sub-topology: {number}", f"    Source: in{number} (topics: [{topic}])"]
        lines += ["      --> " + (", ".join(f"to-{store}" for store in stores) or "none")]
        for store in stores:
            lines += [f"    Processor: to-{store} (stores: [{store}])", "      --> none", f"      <-- in{number}"]
    (path := app.home / unique("topology")).write_text("\n".join([*lines, ""]))
    return path


def test_where_only_the_sub_topologys_number_changes_the_files_move_and_nothing_is_written(app):
    with app.layout.open("a") as layout:
        layout.write(f'[stores.table]\nsubtopology = 0\nkind = "timestamped-key-value"\nsource_topic = "{app.input}"\n')
    app.restore()
    rows, stores = app.rows(), (app.input, "a", "b", "table")
    files = {each.stat().st_ino for each in app.state_dir.rglob("*.sst")}
    second = topology(app, [app.input + "2"], stores)

    done = rename(app, from_topology=topology(app, stores), topology=second)

    assert (done["writes"], app.rows()) == ([], {path.replace("0_0", "1_0"): found for path, found in rows.items()})
    assert (
        len(files & {each.stat().st_ino for each in (app.state_dir / app.id / "1_0").rglob("*.sst")}) >= len(rows) == 3
    )
    app.layout.write_text(app.layout.read_text().replace("subtopology = 0", "subtopology = 1"))
    assert {each["action"] for each in app.restore()["stores"]} == {"up-to-date"}
    follow(*done["undo"])
    assert app.rows() == rows


def test_a_new_store_that_gets_an_old_name_starts_empty(app):
    rows = app.rows()

    done = rename(app, "a=c", topology=topology(app, [app.input, "a", "b", "c"]))

    assert (app.latest("a"), app.latest("c"), done["outdated_stores"]) == ({}, {b"k": b"of a"}, ["a"])
    assert app.rows() == {path.replace("/a", "/c"): found for path, found in rows.items()}


def test_a_rename_that_the_application_has_disturbed_names_the_rollback(app, tmp_path):
    flags, before = app.flags(backup_dir=tmp_path / "backup", execute=True), app.contents()
    with Proxy(app.client.address) as proxy:
        proxy.inject(after(lambda: app.process(1)), "Produce", 3)
        streamctl("rename-store", *SHIFT, expect=9, **flags | {"b": proxy.address})

    hint = streamctl("rename-store", *SHIFT, expect=8, **flags).err
    in_the_way = streamctl("rescale", expect=8, **flags).err

    assert (hint.split("`")[1] in in_the_way, "delete the topic" in in_the_way) == (True, False)
    follow(hint.split("`")[1])
    assert (app.contents(), app.journal_records()) == (before, [])


def test_a_rollback_clears_a_disk_that_the_rename_has_not_moved(app):
    done = rename(app, *SHIFT, state_dir=None)

    follow(*done["undo"], state_dir=app.state_dir)

    assert (app.rows(), app.latest("b")) == ({}, {WINDOW: b"of b"})


def test_a_repartition_topic_follows_its_store_with_its_waiting_records(app):
    old, new = (f"{app.id}-{store}-repartition" for store in "ac")
    app.client.create_topic(old, 1, {"retention.ms": "-1"})
    app.client.send(old, [Sent("k", "done", START), Sent("k", "waiting", START)])
    app.client.commit(app.id, {(old, 0): 1})

    done = rename(app, "a=c")

    assert [each.value() for each in app.client.read(new)] == [b"waiting"]
    assert app.client.commits(app.id) == {(app.input, 0): 3, (old, 0): 2, (new, 0): 0}
    assert app.client.settings(new, ["retention.ms"]) == {"retention.ms": "-1"}
    follow(*done["undo"])
    commit = app.client.commits(app.id)[old, 0]
    assert ([e.value() for e in app.client.read(old)[commit:]], new in app.client.topics()) == ([b"waiting"], False)


def test_killed_at_any_step_a_rerun_finishes_the_rename(client, tmp_path):
    def prepare():
        rows[:] = [(app := shifting(client, tmp_path)).rows()]
        return app, app.flags(state_dir=app.state_dir, backup_dir=app.home / "backup", execute=True)

    rows = []
    for app, done in killed_and_finished(prepare, tmp_path, "rename-store", *SHIFT, sample=7):
        assert_shifted(app, rows[0])
        follow(*done["undo"])
        assert app.rows() == rows[0]


@pytest.mark.slow
def test_subjects_follow_a_rename_and_a_clone_under_the_same_ids(app, tmp_path):
    def ids(*names):
        return [registry.ids(f"{name}-changelog-value") for name in names]

    a, b, c = (f"{app.id}-{store}" for store in "abc")
    with running_registry(tmp_path) as registry:
        of_a = [registry.register(f"{a}-changelog-value", schema) for schema in ('"int"', '"long"')]
        of_b = [registry.register(f"{b}-changelog-value", '"string"')]

        done = rename(app, *SHIFT, schema_registry=registry.url)

        assert ids(a, b, c) == [of_a, of_a, of_b]
        follow(*done["undo"])
        assert ids(a, b) == [of_a, of_b]
        streamctl("clone", **app.flags(to_application_id=f"new{app.id}", schema_registry=registry.url, execute=True))
        assert ids(f"new{a}", f"new{b}") == [of_a, of_b]


def test_a_new_store_does_not_inherit_what_an_earlier_version_left_under_its_name(app):
    rename(app, "a=c")
    versions = {
        "layout": None,
        "application_id": app.id,
        "from_topology": topology(app, [app.input, "c", "b"]),
        "topology": topology(app, [app.input, "a", "b", "d"]),
    }
    assert f"have records already: {app.changelog('a')}" in refusal(app, 8, "c=d", **versions)

    done = rename(app, "c=d", overwrite=True, **versions)

    assert (app.latest("a"), app.latest("d")) == ({}, {b"k": b"of a"})
    follow(*done["undo"])
    assert app.latest("a") == {b"k": b"of a"}


def test_a_second_run_of_a_shift_is_not_sent_to_overwrite_the_renamed_state(app):
    rename(app, *SHIFT)

    assert f"{app.changelog('b')} no longer has the old state" in refusal(app, 8, *SHIFT)


def test_naming_one_store_warns_of_the_generated_names_that_follow(client, tmp_path):
    first, second = (f"KSTREAM-AGGREGATE-STATE-STORE-000000000{number}" for number in (3, 7))
    app = Handmade(client, tmp_path).add_store(first).add_store(second)

    def warnings(*pairs, **flags):
        return " ".join(rename(app, *pairs, state_dir=None, execute=False, dry_run=True, **flags)["warnings"])

    assert second in warnings(f"{first}=totals")
    assert warnings(f"{second}=totals") == warnings(f"{first}=totals", f"{second}={second[:-1]}6") == ""
    assert second in warnings(f"{first}=totals", topology=topology(app, [app.input, "totals", f"{second[:-1]}6"]))
