"""`history` and `undo`."""

import getpass
from datetime import UTC, datetime

import pytest
from conftest import Kvgraft
from stores import alter_library, ids, traces
from teamwork import OFFICE, ask, learn, parcel, postage, send, teach, told, undo_last, waiting


def story(kvgraft, *entry):
    return [
        (c["action"], c["by"], c["before"], c["after"]) for c in kvgraft.lines("history", *entry)
    ]


def test_each_change_has_a_name_and_a_time_and_can_be_undone(kvgraft):
    began = datetime.now(UTC).replace(microsecond=0)
    entry = teach(kvgraft, "Weekdays.")
    kvgraft("confirm", OFFICE, "--answer", "Never.", env={"KVGRAFT_BY": "bob"})
    spoiled, first = kvgraft.lines("history")
    assert began <= datetime.fromisoformat(first["at"]) < datetime.fromisoformat(spoiled["at"])
    assert spoiled["entry"] == entry and ask(kvgraft)["source"]["by"] == "bob"
    assert "undo that one first" in kvgraft("undo", first["change"], status=2).stderr

    kvgraft("undo", spoiled["change"])
    assert story(kvgraft, entry) == [
        ("undone", getpass.getuser(), "Never.", "Weekdays."),
        ("replaced", "bob", "Weekdays.", "Never."),
        ("learned", "ann", None, "Weekdays."),
    ]
    assert told(kvgraft) == ("Weekdays.", "person") and ask(kvgraft)["source"]["by"] == "ann"
    assert kvgraft.json("show", entry)["history"] == kvgraft.lines("history")
    kvgraft("undo", spoiled["change"], status=2)
    undo_last(kvgraft)
    assert told(kvgraft) == ("Never.", "person")


def test_an_undone_deposit_is_withdrawn_until_that_is_undone_or_it_is_removed(kvgraft):
    learn(kvgraft, postage())
    kvgraft("confirm", "Postage for 3 kg?", "--as", "postage")
    kvgraft("undo", kvgraft.lines("history")[-1]["change"])
    assert ids(kvgraft) == [] and told(kvgraft, parcel(3)) == (None, None)
    assert kvgraft.json("show", "postage")["withdrawn"] and kvgraft.json("check")["ok"]
    undo_last(kvgraft, "postage")
    assert told(kvgraft, "Postage for 3 kg?") == ("11", "person")
    undo_last(kvgraft, "postage")
    assert kvgraft.json("rm", "postage")["id"] == "postage"
    assert not traces(kvgraft.store, "parcel")


def test_feedback_is_undone_apart_from_the_content(kvgraft):
    learn(kvgraft, postage())
    kvgraft("reject", parcel(3), "--as", "postage")
    kvgraft("confirm", parcel(12), "--as", "postage", "--by", "bob")
    assert told(kvgraft, parcel(12)) == ("29", "person")
    vouched, rejected, _ = kvgraft.lines("history")
    assert rejected["question"] == parcel(3)
    kvgraft("undo", rejected["change"])
    kvgraft("undo", vouched["change"])
    assert told(kvgraft, parcel(3)) == ("11", None)
    assert told(kvgraft, parcel(12)) == ("29", "answer")
    kvgraft("gc", "--prompts")
    assert not traces(kvgraft.store, "of 3 kg")


def test_undoing_a_settlement_brings_the_conflict_back(kvgraft, tmp_path):
    teach(kvgraft, "Mondays.")
    teach(other := Kvgraft(tmp_path / "other"), "Fridays.", "bob")
    send(other, kvgraft, "--trust")
    for verdict in ("reject", "confirm"):
        kvgraft(verdict, "--id", kvgraft.json("review")["id"])
        undo_last(kvgraft)
        assert told(kvgraft) == ("Fridays.", None) and waiting(kvgraft) == [
            ("conflict", "Mondays.")
        ]


def test_a_further_check_elsewhere_does_not_bring_a_withdrawn_deposit_back(kvgraft, tmp_path):
    learn(kvgraft, postage())
    send(kvgraft, other := Kvgraft(tmp_path / "other"), "--trust")
    undo_last(kvgraft)
    learn(other, postage(), "--verify-with", "true")
    send(other, kvgraft, "--trust")
    assert ids(kvgraft) == [] and waiting(kvgraft) == [("conflict", "29")]


def test_an_undo_gives_a_query_its_file_back(kvgraft, tmp_path):
    (tmp_path / "t.csv").write_text("n\n5\n6\n")
    task = {"question": "What is the total?", "sql": "SELECT sum(n) FROM t"}
    learn(kvgraft, task, "--attach", tmp_path / "t.csv", "--confirmed")
    learn(kvgraft, {"question": task["question"], "answer": "Ask Bob."}, "--confirmed")
    undo_last(kvgraft)
    assert told(kvgraft, task["question"]) == ("11", "person")


def test_rm_erases_the_history_and_leaves_only_who_and_when(kvgraft):
    learn(kvgraft, {"id": "vault", "question": "What opens it?", "answer": "Sesame"}, "--confirmed")
    teach(kvgraft, "Barley", question="What opens it?")
    kvgraft("rm", "vault", "--by", "bob")
    assert story(kvgraft) == story(kvgraft, "vault") == [("removed", "bob", None, None)]
    assert not any(traces(kvgraft.store, word) for word in ("Sesame", "Barley", "vault", "opens"))
    (removal,) = kvgraft.lines("history")
    assert "erases" in kvgraft("undo", removal["change"], status=2).stderr


def test_a_documents_history_holds_no_text(kvgraft, tmp_path):
    for text in ("Owls hunt at noon.", "Owls hunt at night."):
        (tmp_path / "owls.txt").write_text(text)
        kvgraft("add", tmp_path / "owls.txt", "--by", "ann")
    updated, added = kvgraft.lines("history", tmp_path / "owls.txt")
    assert (updated["action"], added["action"], updated["by"]) == ("updated", "added", "ann")
    assert not traces(kvgraft.store, "noon")
    assert "not kept" in kvgraft("undo", updated["change"], status=2).stderr
    (tmp_path / "bats.txt").write_text("Bats sleep by day.")
    kvgraft("add", tmp_path / "bats.txt")
    assert undo_last(kvgraft)["action"] == "removed" and len(ids(kvgraft)) == 1


def test_pages_of_the_history_join_up_across_removals(kvgraft):
    for number in range(6):
        entry = teach(kvgraft, "Yes.", question=f"Is room {number} free?")
        if number % 2:
            kvgraft("rm", entry)
    whole = kvgraft.lines("history")
    assert [change["action"] for change in whole] == ["removed", "learned"] * 3
    for size in (1, 2, 4):
        pages = [kvgraft.lines("history", "-n", size, "--offset", at) for at in range(0, 8, size)]
        assert [change for page in pages for change in page] == whole


def test_a_backup_reverts_nothing_and_its_history_comes_whole(kvgraft, tmp_path):
    backup, copy = Kvgraft(tmp_path / "backup"), Kvgraft(tmp_path / "copy")
    teach(kvgraft, "Weekdays.")
    send(kvgraft, backup, "--trust")
    teach(kvgraft, "Mondays.", "bob")
    assert not any(send(backup, kvgraft, "--trust")["received"].values())
    assert told(kvgraft) == ("Mondays.", "person") and waiting(kvgraft) == []
    send(kvgraft, copy, "--trust")
    undo_last(copy)
    assert told(copy) == ("Weekdays.", "person")


def test_a_damaged_history_is_reported_and_mended_from_a_copy(kvgraft, tmp_path):
    entry = teach(kvgraft, "Weekdays.")
    teach(kvgraft, "Mondays.")
    kvgraft("export", tmp_path / "copy.tar")
    alter_library(kvgraft, "UPDATE events SET text = replace(text, 'Weekdays', 'Holidays')")
    assert f"history of {entry}" in kvgraft("check", status=1).stdout
    assert "check" in kvgraft("history", status=1).stderr
    assert told(kvgraft) == ("Mondays.", "person")
    kvgraft("import", tmp_path / "copy.tar", "--trust")
    assert story(kvgraft)[0] == ("replaced", "ann", "Weekdays.", "Mondays.")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("history", "nothing"), "no entry 'nothing'"),
        (("history", "-n", 0), "--limit"),
        (("history", "--offset", -1), "--offset"),
        (("undo",), "change"),
        (("undo", "12' OR 1"), "no change '12' OR 1'"),
        (("confirm", OFFICE, "--answer", "x", "--by", "a\nb"), "one line"),
        (("confirm", OFFICE, "--answer", "x", "--by", "a\x1b[2J"), "one line"),
        (("confirm", OFFICE, "--answer", "x", "--by", "a" * 101), "100 bytes"),
        (("confirm",), "no question"),
        (("confirm", "--id", "abc"), "no answer 'abc'"),
        (("confirm", OFFICE, "--answer", "x", "--program", "print(1)"), "only one"),
        (("confirm", OFFICE, "--program", "print("), "SyntaxError"),
        (("reject", "--id", "abc"), "no answer 'abc'"),
        (("review", "--limit", 0), "--limit"),
        (("review", "--teacher", "x"), "--solve"),
        (("review", "--solve", "--id", "abc"), "no question 'abc'"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(kvgraft, arguments, cause):
    teach(kvgraft, "Weekdays.")
    (line,) = kvgraft(*arguments, status=2).stderr.splitlines()
    assert cause in line and len(kvgraft.lines("history")) == 1
