"""Three stores change at random, and merge in any order, through a bucket and by bundles."""

import json
import random
from itertools import count

import pytest
from stores import LONG, holds, snapshot
from teamwork import remember, send, teach, told
from test_bucket import s3, team  # noqa: F401

QUESTIONS = [f"What opens the {thing}?" for thing in ("boiler", "garage", "safe")]
WORDINGS = ["How do I get in?", "The code, please?"]


def seen_on(machine, question):
    """The answers that a person is shown: the one that stands, and those in review."""
    in_review = {item["answer"] for item in machine.lines("review") if item["question"] == question}
    shown = (machine.json("show", entry["id"]) for entry in machine.lines("ls"))
    return in_review | {
        each.get("correction", each["answer"]) for each in shown if each["question"] == question
    }


class Office:
    """Each method is one operation on a machine."""

    def __init__(self, team, chance):  # noqa: F811
        self.team, self.chance, self.numbers = team, chance, count(1)
        self.given = {question: set() for question in QUESTIONS}  # By anyone, and not yet removed.
        self.by_persons, self.overruled, self.removed = set(), set(), set()
        self.beside = {}

    def new_answer(self):
        question, answer = self.chance.choice(QUESTIONS), f"zq{next(self.numbers)}x"
        self.given[question].add(answer)
        return question, answer

    def overrule(self, machine, question, act):
        """An answer may go only at the hands of a person who has it before them."""
        before = seen_on(machine, question)
        act()
        self.overruled |= before - seen_on(machine, question)

    def pick(self, items):
        return self.chance.choice(items) if items else None

    def answer(self, machine):
        question, answer = self.new_answer()
        self.by_persons.add(answer)
        # A correction that stands beside a program is erased with it, and the sync then says so.
        shown = (machine.json("show", entry["id"]) for entry in machine.lines("ls"))
        for each in shown:
            if each["question"] == question and each["program"]:
                self.beside[answer] = each["answer"]
        self.overrule(
            machine, question, lambda: teach(machine, answer, machine.store.name, question)
        )

    def task(self):
        question, answer = self.new_answer()
        return {"question": question, "program": f"print({answer!r})", "answer": answer}

    def check(self, machine):
        machine("learn", "-", stdin=json.dumps(self.task()))

    def agent(self, machine):
        remember(machine, self.task())

    def feedback(self, machine):
        if entry := self.pick(machine.lines("ls")):
            verdict = self.chance.choice(["confirm", "reject"])
            machine(verdict, self.chance.choice(WORDINGS), "--as", entry["id"])

    def vouch(self, machine):
        if entry := self.pick(machine.lines("ls")):
            question = entry["title"]
            self.overrule(
                machine, question, lambda: machine("confirm", question, "--as", entry["id"])
            )

    def undo(self, machine):
        if change := self.pick(
            [change for change in machine.lines("history") if change["can_undo"]]
        ):
            self.overrule(machine, change["question"], lambda: machine("undo", change["change"]))

    def settle(self, machine):
        if item := self.pick(machine.lines("review")):
            verdict = self.chance.choice(["confirm", "reject"])
            self.overrule(machine, item["question"], lambda: machine(verdict, "--id", item["id"]))
            # What a check or an agent had only proposed here is deposited now, for the first time.
            if verdict == "confirm" and item["note"].startswith("It conflicts"):
                self.removed.discard(item["answer"])

    def rm(self, machine):
        if entry := self.pick(machine.lines("ls")):
            machine("rm", entry["id"])
            self.removed |= self.given[entry["title"]]

    def sync(self, machine):
        machine("sync", self.team.url)

    def bundle(self, machine):
        if machine.lines("ls"):
            others = [other for other in self.team.machines if other is not machine]
            send(machine, self.chance.choice(others), "--trust")


def state_of(machine):
    """All that travels. A rejected question's words do not, nor do questions in the ledger."""
    machine("gc", "--prompts")
    entries = sorted(entry["id"] for entry in machine.lines("ls"))
    return {
        "entries": [machine.json("show", entry) | {"uses": 0} for entry in entries],
        "history": machine.lines("history"),
        "review": sorted((item["id"], item["answer"]) for item in machine.lines("review")),
        "told": [told(machine, question) for question in QUESTIONS],
    }


@pytest.mark.parametrize("seed", range(200 if LONG else 3))
def test_they_end_alike_and_lose_no_answer_in_silence(team, seed):  # noqa: F811
    chance = random.Random(seed)
    office = Office(team, chance)
    weights = {"answer": 6, "check": 2, "agent": 1, "feedback": 3, "undo": 3, "settle": 2, "rm": 1}
    weights |= {"vouch": 2, "sync": 7, "bundle": 2}
    for name in chance.choices(list(weights), list(weights.values()), k=60):
        machine = chance.choice(team.machines)
        print(machine.store.name, name)
        getattr(office, name)(machine)
    for machine in chance.sample(team.machines, 3) + chance.sample(team.machines, 3):
        office.sync(machine)

    first, *others = map(state_of, team.machines)
    assert others == [first, first]
    erased = {answer for answer, result in office.beside.items() if result in office.removed}
    kept = office.by_persons - office.removed - erased
    assert kept <= {change["after"] for change in first["history"]}
    shown = set().union(*(seen_on(team.machines[0], question) for question in QUESTIONS))
    assert kept - office.overruled <= shown
    assert not shown & office.removed
    bucket = b"".join(team.s3.get(key) for key in team.s3.keys(team.prefix))
    assert not [answer for answer in office.removed if holds(bucket, answer)]
    for machine in team.machines:
        stored = b"".join(snapshot(machine.store).values())
        assert not [answer for answer in office.removed if holds(stored, answer)]
        report = machine.json("sync", team.url)
        assert not any(report["sent"].values()) and not any(report["received"].values())
        assert machine.json("check")["ok"]
