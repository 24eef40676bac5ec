"""Which deposit answers a question: rewordings, traps, typed values, and what people say."""

import json

import pytest
from conftest import ROOT, tiny_model
from judges import judge_who_says
from test_flywheel import NO_MODEL, as_lines, learn, stored_bytes

MEANING = {"KVGRAFT_EMBEDDER": "sentence-transformers/all-MiniLM-L6-v2"}
FENCE = (
    "A field is 85 metres long and 47 metres wide. Fence costs $13 a metre, and a gate 4 metres "
    "wide needs none. What does it cost to fence the field?"
)


def known(kvgraft, *questions, env=None):
    """The results of `ask --only-known`, which may load no language model."""
    batch = as_lines(*({"question": question} for question in questions))
    flags = ("--batch", "-", "--only-known", "--explain")
    return kvgraft.lines("ask", *flags, stdin=batch, env=NO_MODEL | (env or {}))


def answers(kvgraft, *questions, env=None):
    return [result["answer"] for result in known(kvgraft, *questions, env=env)]


def test_other_words_are_answered_only_if_a_judge_agrees(kvgraft, yes_judge, tmp_path):
    kvgraft("learn", ROOT / "examples/tasks.jsonl", env=MEANING)
    question = FENCE.replace("What does it cost to fence the field", "How dear is the fence")
    (reworded,) = known(kvgraft, question, env=MEANING | yes_judge)
    assert (reworded["basis"], reworded["verified"]) == ("adapted", False)
    assert reworded["source"]["id"] == "fence" and "fence the field?" in reworded["restated"]

    for env, cause in [({}, "only a judge"), (judge_who_says("no", tmp_path), "something else")]:
        (declined,) = known(kvgraft, question, env=MEANING | env)
        assert (declined["answer"], declined["basis"], declined["source"]) == (None, "none", None)
        assert declined["nearest"]["id"] == "fence" and cause in " ".join(declined["explanation"])

    (trap,) = known(kvgraft, f"Each corner post costs $9. {FENCE}", env=MEANING | yes_judge)
    assert trap["answer"] is None and "no place for" in " ".join(trap["explanation"])


def test_a_model_that_fails_the_exam_judges_nothing(kvgraft):
    learn(kvgraft, OPEN, "--confirmed")
    flags = ("--only-known", "--judge", tiny_model(), "--json")
    result = kvgraft("ask", "When is the office open today?", *flags)
    assert json.loads(result.stdout)["answer"] is None
    assert result.stderr.count("fails the judge's exam") == 1


def test_the_same_wording_needs_no_model_at_all(kvgraft):
    question = "How many boxes of 12 are needed for 100 eggs?"
    program = "import math\nsize = 12\neggs = 100\nprint(math.ceil(eggs / size))"
    learn(kvgraft, {"question": question, "answer": 9, "program": program}, env=NO_MODEL)
    assert answers(
        kvgraft,
        "How many boxes of 6 are needed for 70 eggs?",
        "how many boxes of a dozen are needed for two hundred and five eggs",
        "How many boxes of 2 1/2 are needed for 1.5 thousand eggs?",
        "How many boxes of 12 are not needed for 100 eggs?",
        "How many eggs of 12 are needed for 100 boxes?",
    ) == ["12", "18", "600", None, None]


def test_the_model_may_keep_an_examples_imports_and_its_crash_is_no_reply(kvgraft):
    program = "import math\nsize = 12\neggs = 100\nprint(math.ceil(eggs / size))"
    task = {"question": "How many boxes of 12 hold 100 eggs?", "answer": 9, "program": program}
    learn(kvgraft, task)
    result = kvgraft.json("ask", "How many boxes of 6 hold no 70 eggs?", "--via", "graft", "-n", 9)
    assert (result["basis"], result["answer"]) == ("adapted", None)
    assert "the program that the model wrote failed" in result["text"]


TYPED = [
    (
        "What day of the week was 2024-03-15?",
        'import datetime\nday = "2024-03-15"\n'
        'print(datetime.date.fromisoformat(day).strftime("%A"))',
        "Friday",
        {
            "What day of the week was 20 November 2023?": "Monday",
            "What day of the week was 03/04/2023?": None,
            "What day of the week was 2023-02-30?": None,
        },
    ),
    (
        "How many days are there from 2024-01-10 to 2024-03-15?",
        "from datetime import date\nprint((date(2024, 3, 15) - date(2024, 1, 10)).days)",
        "65",
        {"How many days are there from Feb 1, 2025 to 2025-03-04?": "31"},
    ),
    (
        "Who failed? Jan 12 03:14:15 web sshd[812]: Failed password for alice from 192.0.2.7",
        'line = "Jan 12 03:14:15 web sshd[812]: Failed password for alice from 192.0.2.7"\n'
        'print(line.split(" for ")[1].split()[0])',
        "alice",
        {"Who failed? Feb  3 22:01:09 db sshd[77]: Failed password for ida from 192.0.2.9": "ida"},
    ),
    (
        'Make a slug from "Hello Big World".',
        'title = "Hello Big World"\nprint("-".join(title.lower().split()))',
        "hello-big-world",
        {'Make a slug from “A\\ "); print(1) #”.': 'a\\-");-print(1)-#'},
    ),
    (
        "Reverse the word stone.",
        "word = 'stone'\nprint(word[::-1])",
        "enots",
        {"Reverse the word Lamp.": "pmaL", "Reverse the word lamp and shout it.": None},
    ),
    (
        "What time is it in Tokyo at 9:00 in London on 2024-01-10?",
        "from datetime import datetime\nfrom zoneinfo import ZoneInfo\nhour = 9\n"
        "there = datetime(2024, 1, 10, hour, tzinfo=ZoneInfo('Europe/London'))\n"
        "print(there.astimezone(ZoneInfo('Asia/Tokyo')).strftime('%H:%M'))",
        "18:00",
        {
            "What time is it in Tokyo at 11:00 in London on 2024-07-10?": "19:00",
            "What time is it in Paris at 9:00 in London on 2024-01-10?": None,
            "What time is it in Tokyo at 9:30 in London on 2024-01-10?": None,
        },
    ),
]


def test_dates_times_and_text_are_bound_as_values(kvgraft):
    tasks = [{"question": q, "program": p, "answer": a} for q, p, a, _ in TYPED]
    learned = kvgraft.lines("learn", "-", stdin=as_lines(*tasks))
    assert [result["status"] for result in learned] == ["deposited"] * len(tasks), learned
    variants = {question: answer for *_, cases in TYPED for question, answer in cases.items()}
    results = known(kvgraft, *variants)
    assert dict(zip(variants, (result["answer"] for result in results), strict=True)) == variants
    assert {result["basis"] for result in results if "slug" not in str(result)} == {
        "rebound",
        "none",
    }


OPEN = {"id": "open", "question": "When is the office open?", "answer": "Weekdays, 9 to 5."}


def test_a_text_is_deposited_on_a_persons_word_and_found_by_meaning(kvgraft, yes_judge):
    assert learn(kvgraft, OPEN, "--no-solve")["status"] == "unsolved"
    tasks = as_lines(OPEN, {"question": "How do I enable backups?", "answer": "Run on."})
    kvgraft("learn", "-", "--confirmed", stdin=tasks, env=NO_MODEL | MEANING)
    asked = OPEN["question"], "What are your opening hours?", "Who wrote Emma?"
    same, reworded, other = known(kvgraft, *asked, env=MEANING | yes_judge)
    assert (same["basis"], same["checked_by"]) == ("recalled", "person")
    assert (reworded["answer"], reworded["checked_by"]) == (OPEN["answer"], None)
    assert (reworded["restated"], other["answer"]) == (OPEN["question"], None)

    kvgraft("confirm", OPEN["question"], "--answer", "Always.", env=NO_MODEL)
    assert answers(kvgraft, OPEN["question"]) == ["Always."]
    assert len(kvgraft.lines("ls")) == 2


def test_vectors_are_left_for_later_and_rebuilt_for_another_embedder(kvgraft, yes_judge):
    kvgraft.env |= yes_judge
    learn(kvgraft, OPEN, "--confirmed", env={"KVGRAFT_EMBEDDER": "/missing.gguf"})
    leave = {"question": "How do I request leave?", "answer": "Ask Ida."}
    learn(kvgraft, leave, "--confirmed", "--no-embed", env=MEANING)
    question = "What's the way to apply for leave?"
    assert answers(kvgraft, question) == [None]
    assert learn(kvgraft, leave, "--confirmed", env=MEANING)["status"] == "known"
    assert answers(kvgraft, question, env=MEANING) == ["Ask Ida."]


def test_a_confirmed_wording_widens_a_deposit_and_a_rejection_narrows_it(kvgraft, tmp_path):
    task = {"id": "pay", "question": "Take 20% off $250.", "answer": 200}
    learn(kvgraft, task | {"program": "a = 20\nb = 250\nprint(b - b * a / 100)"})
    wording, other = "Sale price of $80 at 25% discount?", "Sale price of $60 at 10% discount?"
    assert answers(kvgraft, wording) == [None]
    assert kvgraft.json("confirm", wording, "--as", "pay", env=MEANING)["id"] == "pay"
    assert answers(kvgraft, "Take 5% off $40.") == ["38"]
    assert kvgraft.json("reject", "Take 5% off $40.")["id"] == "pay"

    kvgraft("export", tmp_path / "bundle.tar")
    kvgraft("import", "--trust", tmp_path / "bundle.tar", "--tenant", "copy")
    kvgraft("export", tmp_path / "copy.tar", "--tenant", "copy")
    kvgraft.env["KVGRAFT_STORE"] = str(tmp_path / "elsewhere")
    kvgraft("import", "--trust", tmp_path / "copy.tar")
    confirmed, widened, rejected = known(kvgraft, wording, other, "Take 5% off $40.")
    assert (confirmed["answer"], confirmed["checked_by"]) == ("60", "person")
    assert (widened["answer"], widened["basis"], widened["verified"]) == ("54", "rebound", False)
    assert (rejected["answer"], rejected["nearest"]["id"]) == (None, "pay")
    assert kvgraft.json("check")["ok"]


def test_the_last_answer_can_be_confirmed_unless_prompts_are_not_kept(kvgraft):
    learn(kvgraft, {"question": "Double 8.", "answer": 16, "program": "n = 8\nprint(n + n)"})
    kvgraft("ask", "Double 21.", "--no-cache")
    assert "ask it first" in kvgraft("confirm", "Double 21.", status=2).stderr
    kvgraft("ask", "Double 3121.")
    assert b"6242" in stored_bytes(kvgraft)
    kvgraft("gc", "--prompts")
    kvgraft("confirm", "Double 3121.", status=2)
    kvgraft("ask", "Double 21.")
    kvgraft("confirm", "Double 21.")
    result = kvgraft.json("ask", "Double 21.")
    assert (result["answer"], result["basis"], result["checked_by"]) == ("42", "recalled", "person")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("confirm", "x", "--as", "nothing"), "no deposit 'nothing'"),
        (("confirm", "x", "--answer", " "), "empty"),
        (("reject", "x"), "no deposit"),
        (("learn",), "task file"),
        (("learn", "-", "--attach", "/missing.csv"), "missing.csv"),
    ],
)
def test_bad_feedback_names_its_cause(kvgraft, arguments, cause):
    assert cause in kvgraft(*arguments, status=2, stdin=json.dumps(OPEN)).stderr
