"""`learn` with a teacher behind a URL."""

import json

import pytest
import teachers
from serving import Server
from teachers import completion, error, fenced

PROGRAM = "crates = 17\nmelons = 23\nprint(crates * melons)"
TASK = {"id": "melons", "question": "How many melons are in 17 crates of 23?", "answer": 391}
OTHER = {"id": "sum", "question": "Add the numbers 12 and 30.", "answer": 42}
SUM = "a = 12\nb = 30\nprint(a + b)"


def learn(kvgraft, tasks, *flags, **options):
    stdin = "".join(json.dumps(task) + "\n" for task in tasks)
    return kvgraft.lines("learn", "-", *flags, stdin=stdin, **options)


@pytest.mark.parametrize("reasoning", ["auto", "on", "off"])
@pytest.mark.parametrize("maker", ["openai", "gemini", "anthropic", "vllm", "llama_server"])
def test_each_maker_gets_a_request_that_it_takes(kvgraft, teacher, maker, reasoning):
    teacher.maker = getattr(teachers, maker)
    teacher.replies = [fenced(PROGRAM), fenced(SUM)]
    flags = (*teacher.named, "--token-budget", 2400, "--reasoning", reasoning, "-c", 64)
    assert [r["rung"] for r in learn(kvgraft, [TASK, OTHER], *flags)] == ["teacher"] * 2
    last = teacher.requests[-1]
    if reasoning == "on":
        assert last["reasoning_effort"] == "high"
        assert ("thinking" in last) == (maker in ("anthropic", "llama_server"))
    if maker in ("openai", "gemini"):
        assert sum("12 and 30" in str(request) for request in teacher.requests) == 1


@pytest.mark.parametrize(
    "content",
    [
        f"The formula:\n```\ntotal = crates by melons\n```\nIn Python:\n```python\n{PROGRAM}\n```",
        f"```bash\npip install melons\n```\n```py\n{PROGRAM}\n```\nIt prints:\n```\n391\n```",
        f"<reasoning>\n```python\nprint(1)\n```\n</reasoning>\n```\n{PROGRAM}\n```",
        f"Hm.</think>{PROGRAM}",
        "1. Run this:\n" + "".join(f"   {line}\n" for line in fenced(PROGRAM).splitlines()[1:]),
        f"```Python\r\n{PROGRAM}```\r\nUse it so:\r\n```python\r\nimport melons\r\n```",
        [{"type": "thinking", "thinking": [{"text": "?"}]}, {"type": "text", "text": PROGRAM}],
        fenced(
            "import numpy, sympy\nsides = [17, 23]\nprint(sympy.Integer(int(numpy.prod(sides))))"
        ),
    ],
)
def test_a_program_is_found_in_any_reply(kvgraft, teacher, content):
    teacher.replies = [content]
    assert learn(kvgraft, [TASK], *teacher.flags, "--samples", 0)[0]["status"] == "deposited"
    answer = kvgraft.json("ask", "--only-known", "How many melons are in 2 crates of 9?")
    assert answer["answer"] == "18"


def test_a_query_needs_no_fence(kvgraft, teacher, tmp_path):
    (tmp_path / "parts.csv").write_text("code,qty\nA;2,7\nB,9\n")
    teacher.replies = ["Here it is:\nSELECT qty FROM parts\nWHERE code = 'A;2';\nThat is all."]
    task = {"question": "How many of part A;2 are there?", "answer": 7}
    (result,) = learn(kvgraft, [task], *teacher.flags, "--attach", tmp_path / "parts.csv")
    assert result["status"] == "deposited"


def test_nothing_of_a_test_is_sent(kvgraft, teacher):
    task = {"question": "Write seconds(text).", "test": "assert seconds('SECRET 4d') == 345600"}
    programs = ["return 0", "return int(text)", "raise type(text, (Exception,), {})(text)"]
    teacher.replies = [fenced(f"def seconds(text): {body}") for body in programs for _ in "12"]
    (result,) = learn(kvgraft, [task], *teacher.named, "--samples", 5, "-c", 64)
    sent = json.dumps(teacher.requests)
    assert len(teacher.requests) == 6 and "a test failed with a ValueError" in sent
    assert "SECRET" not in sent and "345600" not in sent
    assert "SECRET" in result["reason"]


def test_a_busy_teacher_is_waited_for_and_a_broken_task_ends_no_batch(kvgraft, teacher):
    busy = [error(429, "Rate limit reached"), error(529, "Overloaded")]
    teacher.replies = [error(500, "It broke")] * 3 + [*busy, fenced(SUM)]
    broken, solved = learn(kvgraft, [TASK, OTHER], *teacher.flags, status=1)
    assert (broken["status"], broken["teacher_failed"]) == ("unsolved", True)
    assert "status 500" in broken["reason"] and solved["status"] == "deposited"
    teacher.replies = [fenced(PROGRAM)]
    assert [r["status"] for r in learn(kvgraft, [TASK, OTHER], *teacher.flags)] == [
        "deposited",
        "known",
    ]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(401, "Incorrect API key"), "KVGRAFT_TEACHER_KEY"),
        (error(400, "API key not valid"), "KVGRAFT_TEACHER_KEY"),
        (error(404, "No such model"), "--teacher-model"),
        (error(429, "Check your plan", code="insufficient_quota"), "Check your plan"),
    ],
)
@pytest.mark.parametrize("answered", [0, 1])
def test_a_failure_that_would_repeat_ends_the_batch_at_once(
    kvgraft, teacher, reply, words, answered
):
    teacher.replies = [fenced(PROGRAM)] * answered + [reply] * 3
    stdin = json.dumps([TASK, OTHER, {"question": "Halve 12.", "answer": 6}])
    assert words in kvgraft("learn", "-", *teacher.flags, stdin=stdin, status=1).stderr
    assert len(teacher.requests) == answered + 1
    assert len(kvgraft.lines("ls")) == answered


@pytest.mark.parametrize(
    "reply",
    [
        completion(None, "length", completion_tokens=64),
        completion("<think>Let me", "length", completion_tokens=64),
        {  # Gemini's
            "choices": [{"message": {"role": "assistant"}, "finish_reason": "length"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 0, "total_tokens": 164},
        },
    ],
)
def test_thoughts_that_use_up_the_budget_are_named(kvgraft, teacher, reply):
    teacher.replies = [reply]
    (result,) = learn(kvgraft, [TASK], *teacher.flags)
    assert "reasoning used up its 64 tokens; see --token-budget" in result["reason"]
    assert len(teacher.requests) == 1


def test_an_unsolved_task_has_its_best_attempt(kvgraft, teacher):
    wrong = PROGRAM.replace("*", "+")
    teacher.replies = [fenced(p) for p in (wrong, "print(", wrong + " + 0", "print(7)", "1 / 0")]
    teacher.replies[2] = fenced(wrong.replace("melons", "each"))
    (result,) = learn(kvgraft, [TASK], *teacher.named, "-c", 64)
    assert (result["status"], result["reason"]) == ("unsolved", "the program prints 40, not 391")
    assert result["attempt"]["answer"] == "40" and "crates + " in result["attempt"]["program"]


@pytest.mark.parametrize(
    ("reply", "status", "attempt"),
    [
        (r"So it is $\boxed{391}$.", "deposited", None),
        (r"So it is $\boxed{-70,000}$.", "unsolved", "-70000"),
        (r"It is \boxed{390} or \boxed{391}.", "unsolved", "390, 391"),
        (fenced(PROGRAM.replace("*", "+")) + r" \boxed{391}", "unsolved", "40"),
    ],
)
def test_a_boxed_answer_is_kept_only_for_its_own_question(kvgraft, teacher, reply, status, attempt):
    teacher.script = lambda _: reply.replace("``` ", "```\n")
    (result,) = learn(kvgraft, [TASK], *teacher.flags)
    assert (result["status"], result.get("attempt", {}).get("answer")) == (status, attempt)
    own, other = (
        kvgraft.json("ask", "--only-known", TASK["question"].replace("17", n)) for n in ("17", "2")
    )
    assert (own["verified"], other["answer"]) == (status == "deposited", None)
    if status == "deposited":
        assert "has no program" in teacher.requests[1]["messages"][-1]["content"]
        kvgraft("export", kvgraft.store.parent / "all.kvg")
        elsewhere = ("--store", kvgraft.store.parent / "other")
        kvgraft("import", kvgraft.store.parent / "all.kvg", "--trust", *elsewhere)
        assert kvgraft.json("ask", TASK["question"], *elsewhere)["checked_by"] == "answer"


@pytest.mark.parametrize(
    ("program", "status"),
    [
        ("print(sum(1 for crate in range(17) for melon in range(23)))", "deposited"),
        ("print(sum(1 for crate in range(17) for melon in range(22)))", "unsolved"),
        ("melons = '391'\nprint(melons)", "unsolved"),
        ("print(391.0)", "unsolved"),
    ],
)
def test_a_search_that_names_no_value_answers_its_own_question(kvgraft, teacher, program, status):
    teacher.script = lambda _: fenced(program)
    (result,) = learn(kvgraft, [TASK], *teacher.flags)
    assert result["status"] == status and len(teacher.requests) > 1
    own, other = (
        kvgraft.json("ask", "--only-known", TASK["question"].replace("17", n)) for n in ("17", "2")
    )
    assert (own["verified"], other["answer"]) == (status == "deposited", None)


def test_agreement_proposes_and_never_verifies(kvgraft, teacher):
    task = {"question": TASK["question"]}
    flags = (*teacher.named, "-c", 64)
    teacher.replies = [fenced(PROGRAM.replace("*", sign)) for sign in "+-*/%"]
    (split,) = learn(kvgraft, [task], *flags)
    assert split["status"] == "unverifiable" and kvgraft.lines("review") == []

    teacher.requests.clear()
    teacher.replies = [fenced(PROGRAM.replace("melons", name)) for name in "abc"]
    agreed, again = learn(kvgraft, [task, task], *flags)
    assert (agreed["status"], again["proposal"]) == ("unverifiable", agreed["proposal"])
    assert "3 of 3 programs agree on 391" in agreed["reason"]
    assert not any("391" in json.dumps(request) for request in teacher.requests)
    (item,) = kvgraft.lines("review")
    assert (item["id"], item["why"], item["answer"]) == (agreed["proposal"], "proposed", "391")
    assert kvgraft.lines("ls") == []
    kvgraft("confirm", "--id", item["id"])
    assert kvgraft.json("ask", task["question"])["checked_by"] == "person"


def test_a_server_names_the_teachers_model(kvgraft, teacher):
    teacher.replies = [fenced(PROGRAM)]
    with Server(kvgraft.store, "--allow-code", *teacher.named) as server:
        body = {"tasks": [TASK], "token_budget": 30, "reasoning": "on"}
        (result,) = server.call("POST", "/v1/learn", json=body)["results"]
    assert result["rung"] == "teacher"
    assert (teacher.requests[0]["model"], teacher.requests[0]["reasoning_effort"]) == (
        "big",
        "high",
    )
