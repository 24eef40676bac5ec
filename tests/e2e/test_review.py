"""What waits for a person, and the figures that show whether the library pays off."""

import datetime
import sqlite3
from contextlib import closing

import pytest
from conftest import TALK
from stores import holds, ids, traces
from teachers import fenced
from teamwork import OFFICE, POSTAGE, ask, learn, parcel, postage, teach, told, waiting
from test_chat import terminal

TIPS = "What are 3 tips for packing 2 fragile items?"
PROGRAM = postage()["program"]


def test_like_questions_wait_together_and_the_most_asked_comes_first(kvgraft):
    for question in (
        OFFICE,
        parcel(3),
        parcel(12),
        OFFICE.upper() + "!",
        parcel(12),
        "Who is Ida?",
    ):
        ask(kvgraft, question)
    assert waiting(kvgraft, "why", "question", "answer", "asked", "like") == [
        ("unanswered", POSTAGE, None, 3, [parcel(3)]),
        ("unanswered", OFFICE, None, 2, []),
        ("unanswered", "Who is Ida?", None, 1, []),
    ]
    assert len(kvgraft.lines("review", "--limit", 2)) == 2
    assert "asked 3 times" in kvgraft("review").stdout


def test_an_item_is_answered_pointed_at_a_deposit_or_dismissed(kvgraft):
    for question in (OFFICE, "Your hours, please?", "Who is Ida?"):
        ask(kvgraft, question)
    ida, hours, office = (item["id"] for item in kvgraft.lines("review"))
    kvgraft("confirm", "--id", office, status=2)
    entry = kvgraft.json("confirm", "--id", office, "--answer", "Weekdays.")["id"]
    kvgraft("confirm", "--id", hours, "--as", entry)
    kvgraft("reject", "--id", ida)
    assert waiting(kvgraft) == [] and ids(kvgraft) == [entry]
    assert told(kvgraft, "Your hours, please?") == ("Weekdays.", "person")


def test_a_program_answers_the_like_questions_too_and_a_text_does_not(kvgraft):
    for weight in (12, 12, 3, 5):
        ask(kvgraft, parcel(weight))
    kvgraft("confirm", parcel(5), "--answer", "15")
    assert waiting(kvgraft, "asked", "like") == [(3, [parcel(3)])]
    (item,) = kvgraft.lines("review")
    assert "{weight}" in kvgraft("confirm", "--id", item["id"], "--program", PROGRAM).stdout
    assert waiting(kvgraft) == []


def test_only_what_the_library_missed_waits(kvgraft, talker, tmp_path):
    learn(kvgraft, postage())
    (tmp_path / "owls.txt").write_text("Owls hunt at night.")
    kvgraft("add", tmp_path / "owls.txt")
    for question in (POSTAGE, parcel(3), "When do owls hunt?"):
        kvgraft("ask", question, env=talker)
    kvgraft("ask", "Who is Ida?", "--via", "bare", env=talker)
    kvgraft("route", "Who is Ida?")
    kvgraft("eval", "-", stdin='{"question": "Who is Ida?"}')
    assert waiting(kvgraft) == []


def test_a_guess_is_confirmed_as_it_was_shown(kvgraft, talker):
    guess = kvgraft.json("ask", TIPS, env=talker)
    ask(kvgraft, TIPS)
    assert waiting(kvgraft, "id", "why", "answer", "asked") == [(guess["id"], "guessed", TALK, 2)]
    kvgraft("confirm", "--id", guess["id"])
    assert told(kvgraft, TIPS) == (TALK, "person") and waiting(kvgraft) == []


def test_a_program_that_was_cut_off_is_no_guess(kvgraft):
    learn(kvgraft, postage())
    failed = kvgraft.json("ask", "How much does a parcel of 12 kg cost in 3 parts?", "-n", 2)
    assert "program" in failed["text"] and waiting(kvgraft) == [("unanswered", None)]


def test_an_id_names_that_very_answer(kvgraft, talker):
    older = kvgraft.json("ask", OFFICE, env=talker)
    cut_off = kvgraft.json("ask", OFFICE, "-n", 2)
    assert "cut off" in kvgraft("confirm", "--id", cut_off["id"], status=2).stderr
    kvgraft("confirm", "--id", older["id"])
    assert told(kvgraft) == (TALK, "person")
    kvgraft("reject", "--id", ask(kvgraft)["id"])
    assert told(kvgraft) == (None, None)


def test_a_follow_up_is_kept_only_under_a_question_that_stands_alone(kvgraft, talker):
    vague, whole = "How much does it cost?", "How much does the Pro plan cost?"
    lines = ["Tell me of the Pro plan.", vague, "/confirm", f"/question {whole}", "/confirm"]
    lines += [OFFICE, "/correct Weekdays."]
    results = kvgraft.lines("chat", stdin="\n".join(lines), env=talker, status=1)
    assert "/question" in results[2]["error"]
    assert [told(kvgraft, q)[0] for q in (vague, whole, OFFICE)] == [None, TALK, "Weekdays."]
    assert "stands alone" in kvgraft("confirm", vague, status=2).stderr
    assert vague not in [question for (question,) in waiting(kvgraft, "question")]


def test_waiting_questions_are_prompts(kvgraft, tmp_path):
    teach(kvgraft, "Weekdays.")
    assert ask(kvgraft, "Is my biopsy covered?", "--no-cache")["id"] is None
    assert not traces(kvgraft.store, "biopsy")
    ask(kvgraft, "Is my biopsy covered?")
    assert len(waiting(kvgraft)) == 1 and kvgraft.lines("review", "--tenant", "other") == []
    kvgraft("export", tmp_path / "all.tar", "--state", "all")
    assert not holds((tmp_path / "all.tar").read_bytes(), "biopsy")
    kvgraft("gc", "--prompts")
    assert waiting(kvgraft) == [] and not traces(kvgraft.store, "biopsy")
    assert kvgraft.json("status")["questions"]["none"] == 2


def test_rm_erases_the_answers_in_review_that_quote_the_entry(kvgraft):
    teach(kvgraft, "Sesame", question=POSTAGE)
    assert learn(kvgraft, postage())["status"] == "rejected"
    kvgraft("rm", *ids(kvgraft))
    assert waiting(kvgraft) == [] and not traces(kvgraft.store, "Sesame")


@pytest.mark.parametrize("by_id", [True, False])
def test_a_teachers_proposal_shows_its_result_and_counts_once_confirmed(kvgraft, teacher, by_id):
    ask(kvgraft, POSTAGE)
    teacher.replies = [fenced(PROGRAM)]
    for _ in range(2):
        (item,) = kvgraft.lines("review", "--solve", *teacher.flags[:4])
    assert (item["why"], item["answer"], item["attested_by"]) == ("proposed", "29", "teacher")
    assert item["code"].strip() == PROGRAM and len(teacher.requests) == 1
    assert ids(kvgraft) == [] and told(kvgraft, POSTAGE) == (None, None)
    kvgraft("confirm", *(("--id", item["id"]) if by_id else (POSTAGE,)))
    assert told(kvgraft, parcel(3)) == ("11", None) and waiting(kvgraft) == []


def test_a_dropped_proposal_leaves_its_question_waiting(kvgraft, talker):
    ask(kvgraft, OFFICE)
    (item,) = kvgraft.lines("review", "--solve", env=talker)
    assert (item["why"], item["answer"], item["code"]) == ("proposed", TALK, None)
    kvgraft("reject", "--id", item["id"])
    assert waiting(kvgraft) == [("unanswered", None)]
    kvgraft("confirm", OFFICE, status=2)


def test_a_query_is_proposed_beside_queries(kvgraft, teacher, tmp_path):
    (tmp_path / "orders.csv").write_text("city,total\nOslo,5\nOslo,6\n")
    task = {"question": "What is the sum of all orders?", "sql": "SELECT sum(total) FROM orders"}
    learn(kvgraft, task, "--attach", tmp_path / "orders.csv", "--confirmed")
    ask(kvgraft, largest := "What is the largest of all orders?")
    teacher.replies = [fenced("SELECT max(total) FROM orders")]
    (item,) = kvgraft.lines("review", "--solve", *teacher.flags[:4])
    assert item["answer"] == "6"
    kvgraft("confirm", "--id", item["id"])
    (tmp_path / "orders.csv").write_text("city,total\nOslo,50\n")
    assert told(kvgraft, largest) == ("50", "person")


def test_an_expert_goes_through_the_list_at_a_terminal(kvgraft):
    for question in ("Who is \x1b[2JIda?", "Why me?", "Your hours, please?", POSTAGE, OFFICE):
        ask(kvgraft, question)
    with terminal(kvgraft, command="review") as screen:
        screen.type("a\r", "[q]uit: ")
        screen.type("Weekdays.\r\r", "ends it.")
        screen.expect("deposited as ")
        screen.type("p\r", "[q]uit: ")
        screen.type(PROGRAM.replace("\n", "\r") + "\r\r", "ends it.")
        screen.expect("29")
        screen.type(f"u\r{ask(kvgraft)['source']['id']}\r", "[q]uit: ")
        screen.expect("answers this wording too")
        screen.type("d\r", "[q]uit: ")
        screen.expect("Who is [2JIda?")
        screen.type("s\r", "[q]uit: ")
        screen.expect("last one")
    assert len(waiting(kvgraft)) == 1 and told(kvgraft, parcel(1))[0] == "7"


def test_status_counts_questions_by_basis_and_week_and_each_deposits_uses(kvgraft):
    learn(kvgraft, postage())
    ask(kvgraft, OFFICE)
    with closing(sqlite3.connect(kvgraft.store / "knowledge/default.ledger")) as ledger, ledger:
        ledger.execute("UPDATE weeks SET monday = '2020-01-06'")
    for question in (POSTAGE, parcel(3), parcel(4), OFFICE):
        ask(kvgraft, question)
    status = kvgraft.json("status")
    counted = {basis: count for basis, count in status["questions"].items() if count}
    assert counted == {"recalled": 1, "rebound": 2, "none": 2}
    past, *recent = status["weeks"]
    assert past == {"week": "2020-01-06", "asked": 1, "from_library": 0}
    assert sum(week["from_library"] for week in recent) == 3
    monday = datetime.date.fromisoformat(recent[-1]["week"])
    assert monday.weekday() == 0 and 0 <= (datetime.date.today() - monday).days <= 7
    assert status["uses"] == {"postage": 3}
    assert kvgraft.json("ls")["uses"] == kvgraft.json("show", "postage")["uses"] == 3
    assert "2020-01-06  0 of 1" in kvgraft("status").stdout
    kvgraft("rm", "postage")
    learn(kvgraft, postage())
    assert kvgraft.json("ls")["uses"] == 0
