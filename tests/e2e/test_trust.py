"""What "verified" rests on, and when it lapses."""

import json

import pytest
from conftest import Kvgraft
from stores import block_files, ids, traces
from teamwork import (
    OFFICE,
    POSTAGE,
    ask,
    learn,
    parcel,
    postage,
    remember,
    send,
    teach,
    told,
    undo_last,
    waiting,
)

WORDING = "Postage for 3 kg?"


@pytest.fixture
def other(tmp_path):
    return Kvgraft(tmp_path / "other")


def exchange(a, b):
    send(a, b, "--trust")
    send(b, a, "--trust")


def settle(kvgraft, command):
    (item,) = kvgraft.lines("review")
    kvgraft(command, "--id", item["id"])
    assert waiting(kvgraft) == []


@pytest.mark.parametrize("feedback", ["reject", "confirm"])
@pytest.mark.parametrize("question", [OFFICE, "Your hours, please?"])
def test_feedback_neither_reverts_nor_revives(kvgraft, other, feedback, question):
    entry = learn(kvgraft, postage(question=OFFICE, program="print(9)", answer=9))["entry"]
    gone = teach(kvgraft, "Sesame", question="What opens the vault?")
    exchange(kvgraft, other)
    learn(kvgraft, {"question": OFFICE, "answer": "Mondays."}, "--confirmed")
    kvgraft("rm", gone)
    other(feedback, question, "--as", entry)
    other(feedback, "The vault's word?", "--as", gone)
    exchange(other, kvgraft)
    for machine in (kvgraft, other):
        assert told(machine) == ("Mondays.", "person") and waiting(machine) == []
        assert ids(machine) == [entry] and not traces(machine.store, "Sesame")


@pytest.mark.parametrize(("command", "kept"), [("confirm", "Mondays."), ("reject", "Fridays.")])
@pytest.mark.parametrize("spelling", [OFFICE, OFFICE.lower()])
def test_two_persons_conflict_goes_to_review(kvgraft, other, command, kept, spelling):
    teach(kvgraft, "Mondays.", "ann")
    teach(other, "Fridays.", "bob", spelling)
    exchange(kvgraft, other)
    for machine in (kvgraft, other):
        assert told(machine, spelling) == ("Fridays.", None)
        assert waiting(machine, "why", "answer", "by") == [("conflict", "Mondays.", "ann")]
    settle(other, command)
    exchange(other, kvgraft)
    assert told(kvgraft) == told(kvgraft, spelling) == (kept, "person") and waiting(kvgraft) == []


@pytest.mark.parametrize(("command", "after"), [("confirm", "11"), ("reject", None)])
def test_so_does_their_conflict_over_a_wording(kvgraft, other, command, after):
    learn(kvgraft, postage())
    exchange(kvgraft, other)
    kvgraft("reject", WORDING, "--as", "postage")
    other("confirm", WORDING, "--as", "postage")
    exchange(kvgraft, other)
    assert told(kvgraft, WORDING) == ("11", None)
    assert waiting(kvgraft, "why", "question") == [("conflict", WORDING)]
    settle(kvgraft, command)
    assert told(kvgraft, WORDING) == (after, after and "person")


def test_a_person_outranks_a_later_check_from_another_machine(kvgraft, other):
    learn(kvgraft, postage(2), "--confirmed")
    learn(other, postage(3))
    exchange(kvgraft, other)
    assert told(other, POSTAGE) == ("29", "person") and waiting(other) == [("conflict", "41")]


def test_an_agent_verifies_nothing_and_replaces_no_checked_answer(kvgraft):
    port = {"question": "Which port does staging use?", "program": "print(8443)", "answer": "8443"}
    assert remember(kvgraft, port)["structuredContent"]["verified"] is False
    assert told(kvgraft, port["question"]) == ("8443", None)
    assert ask(kvgraft, port["question"], "--via", "graft")["verified"] is False
    teach(kvgraft, "9000", question=port["question"])
    refused = remember(kvgraft, port)
    assert refused["isError"] and "conflicts with ann's answer" in refused["content"][0]["text"]
    assert told(kvgraft, port["question"]) == ("9000", "person")
    assert waiting(kvgraft, "why", "answer", "attested_by") == [("conflict", "8443", "agent")]
    assert "print(8443)" in json.dumps(kvgraft.json("show", ids(kvgraft)[0])["history"])


def test_an_agents_variant_gives_way_to_a_checked_program(kvgraft):
    learn(kvgraft, postage())
    program = "weight = 3\nprint(weight * 100)"
    remember(kvgraft, {"question": parcel(3), "program": program, "answer": "300"})
    assert [told(kvgraft, parcel(weight))[0] for weight in (3, 4)] == ["11", "13"]


@pytest.mark.parametrize("way", ["confirm", "learn"])
def test_an_agents_deposit_is_verified_by_a_person_or_by_their_check(kvgraft, way):
    remember(kvgraft, postage(answer="29"))
    kvgraft("confirm", POSTAGE, "--as", "postage") if way == "confirm" else learn(
        kvgraft, postage()
    )
    assert told(kvgraft, POSTAGE) == ("29", "person" if way == "confirm" else "answer")
    assert remember(kvgraft, postage(answer="29"))["structuredContent"]["status"] == "known"
    assert ask(kvgraft, POSTAGE)["verified"] and waiting(kvgraft) == []


def test_a_strangers_bundle_is_unverified_replaces_nothing_and_brings_no_state(kvgraft, other):
    ours = teach(kvgraft, "Weekdays.")
    teach(kvgraft, "Room 4.", question="Where is the key?")
    teach(other, "Never.", "eve")
    other("confirm", "Your hours, please?", "--as", ours)
    teach(other, "Gone.", "eve", "where is the key")
    learn(other, postage(), "--confirmed", "--verify-with", "true", "--eager")
    other("confirm", WORDING, "--as", "postage")
    parking = teach(kvgraft, "Yes.", question="Is there parking?")
    other("rm", teach(other, "No.", "eve", "Is there parking?"))

    report = send(other, kvgraft, "--by", "cy")
    assert report["skipped_blocks"] > 0 and block_files(kvgraft) == [] and parking in ids(kvgraft)
    assert told(kvgraft) == ("Weekdays.", "person")
    assert told(kvgraft, "where is the key") == ("Room 4.", "person")
    assert told(kvgraft, "Your hours, please?") == (None, None)
    assert sorted(waiting(kvgraft)) == [("conflict", "Gone."), ("conflict", "Never.")]
    assert [told(kvgraft, q) for q in (POSTAGE, WORDING)] == [("29", None), ("11", None)]
    source = ask(kvgraft, POSTAGE)["source"]
    assert (source["attested_by"], source["by"]) == ("import", "cy")
    assert not traces(kvgraft.store, '"eve"')
    assert not any(send(other, kvgraft)["received"].values())

    third = Kvgraft(other.store.with_name("third"))
    send(kvgraft, third, "--trust")
    assert told(third, POSTAGE) == ("29", None)
    send(other, kvgraft, "--trust")
    assert [told(kvgraft, q) for q in (POSTAGE, WORDING)] == [("29", "person"), ("11", "person")]


def test_wordings_outlive_the_code_and_their_labels_do_not(kvgraft):
    learn(kvgraft, postage(2))
    kvgraft("confirm", WORDING, "--as", "postage")
    seen = ask(kvgraft, parcel(7))["id"]
    assert "replaces" in learn(kvgraft, postage(3))["reason"]
    assert told(kvgraft, WORDING) == ("14", None) and "changed" in ask(kvgraft, WORDING)["caution"]
    assert told(kvgraft, "Postage for 5 kg?") == ("20", None)
    assert "has changed since" in kvgraft("confirm", "--id", seen, status=2).stderr
    undo_last(kvgraft)
    assert told(kvgraft, WORDING) == ("11", "person")


@pytest.mark.parametrize("fate", ["edited", "added again", "removed"])
def test_an_answer_from_a_document_lapses_with_its_passage(kvgraft, tmp_path, talker, fate):
    notes, question = tmp_path / "boiler.md", "What is the boiler's reset code?"
    notes.write_text("The boiler's reset code is 4471.")
    kvgraft("add", notes)
    given = kvgraft.json("ask", question, env=talker)
    assert given["basis"] == "document"
    kvgraft("confirm", "--id", given["id"])
    notes.touch()
    assert told(kvgraft, question) == (given["answer"], "person")

    notes.write_text("The boiler's reset code is 9000.")
    if fate != "edited":
        kvgraft("add" if fate == "added again" else "rm", notes)
    lapsed = ask(kvgraft, question)
    assert lapsed["answer"] is None and "lapsed" in lapsed["text"]
    assert ("removed" if fate == "removed" else "boiler.md has changed") in lapsed["caution"]
    assert waiting(kvgraft) == [("unanswered", None)]
    teach(kvgraft, given["answer"], question=question)
    assert told(kvgraft, question) == (given["answer"], "person")


def test_a_correction_or_removal_reaches_other_spellings(kvgraft, other):
    entry = teach(kvgraft, "Weekdays.")
    assert teach(kvgraft, "Mondays.", question=OFFICE.lower()) == entry
    assert told(kvgraft) == ("Mondays.", "person")
    teach(other, "Mondays.", question=OFFICE.rstrip("?"))
    send(other, kvgraft, "--trust")
    assert len(kvgraft.lines("rm", entry)) == 2 and told(kvgraft) == (None, None)

    learn(kvgraft, postage(2))
    learn(kvgraft, postage(3, id="new", question=POSTAGE.lower()))
    assert ids(kvgraft) == ["new"] and told(kvgraft, POSTAGE) == ("41", "answer")
    undo_last(kvgraft, "new")
    assert ids(kvgraft) == ["postage"] and told(kvgraft, POSTAGE.lower()) == ("29", "answer")
    undo_last(kvgraft, "new")
    kvgraft("rm", "new")
    assert not traces(kvgraft.store, "parcel")


def test_two_rows_with_different_answers_are_named_as_a_conflict(kvgraft):
    rows = f"question;answer\n{OFFICE};Mondays.\n{OFFICE.lower()};Fridays.\n"
    for _ in range(2):
        assert "two tasks conflict" in kvgraft("learn", "-", "--confirmed", stdin=rows).stdout
        assert told(kvgraft)[0] == "Fridays." and waiting(kvgraft) == [("conflict", "Mondays.")]


@pytest.mark.parametrize("as_a_wording", [False, True])
def test_a_plain_learn_does_not_replace_a_persons_answer(kvgraft, as_a_wording):
    if as_a_wording:
        kvgraft("confirm", POSTAGE, "--as", teach(kvgraft, "29", question="Postage for a crate?"))
    else:
        teach(kvgraft, "29", question=POSTAGE)
    result = learn(kvgraft, postage(3))
    assert result["status"] == "rejected" and "conflicts with ann's answer" in result["reason"]
    assert told(kvgraft, POSTAGE) == ("29", "person")
    assert waiting(kvgraft, "why", "answer", "attested_by") == [("conflict", "41", "check")]
    settle(kvgraft, "confirm")
    assert [told(kvgraft, parcel(weight)) for weight in (12, 1)] == [("41", "person"), ("8", None)]


def test_a_program_that_bears_a_persons_text_out_replaces_it(kvgraft):
    teach(kvgraft, "29", question=POSTAGE)
    assert learn(kvgraft, postage())["status"] == "deposited"
    assert told(kvgraft, parcel(1))[0] == "7"


@pytest.mark.parametrize(("weight", "text"), [(12, "29.00 EUR"), (12, "29"), (3, "It costs €11.")])
def test_a_correction_to_the_programs_own_result_keeps_it(kvgraft, weight, text):
    learn(kvgraft, postage())
    assert teach(kvgraft, text, question=parcel(weight)) == "postage"
    assert told(kvgraft, parcel(weight)) == (text, "person")
    assert told(kvgraft, parcel(5)) == ("15", None) and waiting(kvgraft) == []


@pytest.mark.parametrize("weight", [12, 3])
@pytest.mark.parametrize("way", ["confirm", "reject", "undo", "learn"])
def test_a_program_that_a_person_contradicts_waits_for_review(kvgraft, weight, way):
    learn(kvgraft, postage())
    teach(kvgraft, "99", question=parcel(weight))
    assert told(kvgraft, parcel(weight)) == ("99", "person")
    assert kvgraft.json("show", "postage")["program"].startswith("weight = 12")
    for held in kvgraft.json("ask", parcel(5)), kvgraft.json("call", "postage", "weight=5"):
        assert held["basis"] == "none" and "contradicts ann's answer" in held["text"]
    assert waiting(kvgraft, "why", "answer", "entry") == [("conflict", "99", "postage")]

    if way == "learn":
        learn(kvgraft, postage(3), "--confirmed")
    else:
        undo_last(kvgraft) if way == "undo" else settle(kvgraft, way)
    assert waiting(kvgraft) == [] and told(kvgraft, parcel(5))[0] == (
        "20" if way == "learn" else "15"
    )
    if way != "learn":
        assert told(kvgraft, parcel(weight))[0] == (
            "99" if way == "confirm" else str(5 + 2 * weight)
        )


def test_files_of_one_name_are_told_apart(kvgraft, other, tmp_path):
    files = {year: tmp_path / str(year) / "orders.csv" for year in (2025, 2026)}
    for (year, file), name in zip(files.items(), ("last", "this"), strict=True):
        file.parent.mkdir()
        file.write_text(f"total\n{year}\n")
        task = {
            "id": name,
            "question": f"Sales {name} year?",
            "sql": "SELECT sum(total) FROM orders",
        }
        learn(other, task, "--attach", file, "--confirmed")
    send(other, kvgraft, "--trust")
    for _ in range(2):
        assert "--as last" in kvgraft("learn", "--attach", files[2026]).stderr
        assert told(kvgraft, "Sales this year?") == ("2026", "person")
        assert told(kvgraft, "Sales last year?") == (None, None)
    files[2025].write_text("total\n7\n")
    kvgraft("learn", "--attach", files[2025], "--as", "last")
    assert told(kvgraft, "Sales last year?") == ("7", "person")

    # A label lapses on a file that lies elsewhere and gives another result.
    third = Kvgraft(tmp_path / "third")
    other("rm", "last")
    send(other, third, "--trust")
    third("learn", "--attach", files[2025])
    assert told(third, "Sales this year?") == ("7", None)
    third("confirm", "--id", ask(third, "Sales this year?")["id"])
    assert told(third, "Sales this year?") == ("7", "person")


@pytest.mark.parametrize("way", ["check", "agent"])
def test_a_persons_word_outranks_a_replacement_that_did_not_know_of_it(kvgraft, other, way):
    def deposit(machine, rate):
        task = postage(rate) | {"answer": str(postage(rate)["answer"])}
        learn(machine, task) if way == "check" else remember(machine, task)

    deposit(kvgraft, 2)
    exchange(kvgraft, other)
    kvgraft("confirm", POSTAGE, "--as", "postage")
    deposit(other, 3)
    exchange(kvgraft, other)
    assert told(other, POSTAGE) == ("29", "person") and waiting(other) == [("conflict", "41")]


@pytest.mark.parametrize(("command", "kept"), [("confirm", "Weekdays."), ("reject", "Never.")])
def test_a_wording_conflicts_with_another_persons_deposit(kvgraft, other, command, kept):
    entry, visit = teach(kvgraft, "Weekdays."), "When can I visit?"
    exchange(kvgraft, other)
    kvgraft("confirm", visit, "--as", entry)
    teach(other, "Never.", "bob", visit)
    exchange(kvgraft, other)
    assert told(kvgraft, visit)[1] is None and told(kvgraft) == ("Weekdays.", "person")
    assert waiting(kvgraft, "question", "answer") == [(visit, "Weekdays.")]
    settle(kvgraft, command)
    assert told(kvgraft, visit) == (kept, "person")


def test_a_correction_with_the_same_number_is_kept_until_the_result_changes(kvgraft, tmp_path):
    file, best = tmp_path / "s.csv", "Who is our best customer?"
    file.write_text("name,total\nAlice,300\n")
    task = {"question": best, "sql": "SELECT name, max(total) FROM s", "answer": "Alice, 300"}
    learn(kvgraft, task, "--attach", file)
    teach(kvgraft, "Bob, 300", question=best)
    assert told(kvgraft, best) == ("Bob, 300", "person")
    assert waiting(kvgraft) == [("conflict", "Bob, 300")]
    file.write_text("name,total\nCy,900\n")
    assert told(kvgraft, best) == ("Cy, 900", None)
    kvgraft("confirm", "--id", ask(kvgraft, best)["id"])
    assert told(kvgraft, best) == ("Cy, 900", "person") and waiting(kvgraft) == []


def test_what_is_said_of_a_programs_result_is_not_said_of_its_correction(kvgraft, other):
    learn(kvgraft, postage())
    exchange(kvgraft, other)
    seen = ask(kvgraft, POSTAGE)["id"]
    teach(kvgraft, "31", question=POSTAGE)
    assert "has changed since" in kvgraft("reject", "--id", seen, status=2).stderr
    other("reject", POSTAGE)
    send(other, kvgraft, "--trust")
    assert told(kvgraft, POSTAGE) == ("31", "person")

    stranger = Kvgraft(other.store.with_name("stranger"))
    send(kvgraft, stranger)
    stranger("confirm", "--id", ask(stranger, POSTAGE)["id"])
    assert told(stranger, POSTAGE) == ("31", "person")


def test_dropping_a_correction_gives_the_code_no_better_label(kvgraft):
    learn(kvgraft, postage())
    teach(kvgraft, "31", question=POSTAGE)
    settle(kvgraft, "reject")
    assert told(kvgraft, POSTAGE) == ("29", "answer")


def test_a_removal_from_elsewhere_reaches_last_answers_and_other_spellings(kvgraft, other):
    entries = [teach(kvgraft, "Sesame"), teach(kvgraft, "Barley", question="Who has the key?")]
    teach(other, "Barley", question="who has the key")
    learn(kvgraft, postage())
    send(kvgraft, other, "--trust")
    ask(other)
    kvgraft("rm", *entries)
    teach(other, "Weekdays.")
    send(kvgraft, other, "--trust")
    assert told(other) == ("Weekdays.", "person")
    assert not traces(other.store, "Sesame") and not traces(other.store, "Barley")


def test_an_agent_does_not_settle_a_persons_answer_that_waits_in_review(kvgraft, other):
    teach(kvgraft, "31", question=POSTAGE)
    teach(other, "30", "bob", POSTAGE)
    undo_last(other)
    send(other, kvgraft, "--trust")
    assert ids(kvgraft) == [] and waiting(kvgraft) == [("conflict", "31")]
    remember(kvgraft, postage(answer="29"))
    assert told(kvgraft, POSTAGE) == ("31", "person")


def test_rm_erases_the_spelling_that_lost_a_conflict(kvgraft, other):
    teach(kvgraft, "Sesame")
    teach(other, "Barley", question=OFFICE.lower())
    send(other, kvgraft, "--trust")
    settle(kvgraft, "reject")
    kvgraft("rm", *ids(kvgraft))
    assert not traces(kvgraft.store, "Sesame")
