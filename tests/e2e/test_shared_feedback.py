"""What people confirm and reject on different machines adds up."""

import hashlib
import itertools
import json

import pytest
from conftest import Kvgraft
from stores import holds, traces
from test_bucket import s3, team  # noqa: F401

QUESTION = "When is the office open?"
VISIT, HOURS, SHOP = "Could I drop by today?", "Your hours, please?", "When is the shop open?"


def hash_of(question):
    """Stores keep these hashes, so no release may change them."""
    canonical = question[0].lower() + question[1:].rstrip("?")
    return hashlib.sha256(canonical.encode()).hexdigest()


def teach(machine, answer="Weekdays."):
    task = {"id": "office", "question": QUESTION, "answer": answer}
    machine("learn", "-", "--confirmed", "--lazy", stdin=json.dumps(task))


def feedback(machine):
    """The questions that were confirmed, and those that were rejected."""
    shown = machine.json("show", "office")
    known = {hash_of(question): question for question in (QUESTION, VISIT, HOURS, SHOP)}
    rejected = {known[digest] for digest in shown.get("rejected_sha256", [])}
    return {w["question"] for w in shown.get("wordings", [])}, rejected


def sync_all(team, order="aba"):  # noqa: F811
    for name in order:
        team.machines["abc".index(name)]("sync", team.url)


@pytest.mark.parametrize("order", ["aba", "bab"])
def test_sync_joins_feedback_and_then_rests(team, order):  # noqa: F811
    a, b, _ = team.machines
    teach(a)
    sync_all(team, "ab")
    a("confirm", VISIT, "--as", "office")
    a("reject", SHOP, "--as", "office")
    b("confirm", HOURS, "--as", "office")
    sync_all(team, order + "c")
    for machine in team.machines:
        assert feedback(machine) == ({VISIT, HOURS}, {SHOP})
        report = machine.json("sync", team.url)
        assert report["sent"]["entries"] == report["received"]["entries"] == 0
    assert len(team.keys("knowledge")) == 1
    answer = b.json("ask", VISIT, "--only-known")
    assert (answer["answer"], answer["checked_by"]) == ("Weekdays.", "person")


def test_the_last_word_on_a_question_holds_whichever_version_is_later(team):  # noqa: F811
    a, b, _ = team.machines
    teach(a)
    a("confirm", VISIT, "--as", "office")
    a("reject", HOURS, "--as", "office")
    sync_all(team, "ab")
    a("reject", VISIT, "--as", "office")
    a("confirm", HOURS, "--as", "office")
    b("reject", SHOP, "--as", "office")
    sync_all(team)
    assert feedback(a) == feedback(b) == ({HOURS}, {VISIT, SHOP})


def test_bundles_join_feedback_with_a_corrected_answer(tmp_path):
    a, b = Kvgraft(tmp_path / "a"), Kvgraft(tmp_path / "b")
    teach(a)
    a("confirm", VISIT, "--as", "office")
    a("reject", QUESTION, "--as", "office")
    teach(b, "Mondays.")
    for source, target in itertools.permutations([a, b]):
        source("export", tmp_path / "bundle", "--state", "none")
        target("import", "--trust", tmp_path / "bundle")
        assert feedback(target) == ({VISIT}, set())
        assert target.json("ask", VISIT, "--only-known")["answer"] == "Mondays."


def test_only_the_hash_of_a_rejected_question_travels_or_outlives_gc(tmp_path, yes_judge):
    a, b = Kvgraft(tmp_path / "a"), Kvgraft(tmp_path / "b")
    a.env |= yes_judge
    b.env |= yes_judge
    private, wording = (
        "When is the office open for my chemotherapy?",
        "When is the office open, please?",
    )
    teach(a)
    assert a.json("ask", wording, "--only-known")["answer"] == "Weekdays."
    for question in (private, wording):
        a("reject", question, "--as", "office")
    assert private in a.json("show", "office")["rejected"]
    a("export", tmp_path / "bundle", "--state", "all")
    assert not holds((tmp_path / "bundle").read_bytes(), "chemo")
    b("import", "--trust", tmp_path / "bundle")
    a("gc", "--prompts")
    for machine in (a, b):
        assert not traces(machine.store, "chemo")
        assert machine.json("ask", wording, "--only-known")["answer"] is None
