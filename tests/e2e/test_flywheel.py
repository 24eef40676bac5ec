"""`learn`, `ask` and the commands around them. A tiny model solves nothing, so a mock teaches."""

import json
import re
import signal
import subprocess

import pytest
from conftest import BINARY, ROOT, tiny_model
from stores import alter_library
from teachers import completion, fenced

EXAMPLES = ROOT / "examples"
PROGRAM = "boxes = 26\npens = 37\nprint(boxes * pens)\n"
TASK = {"id": "pens", "question": "How many quills are in 26 boxes of 37?", "answer": "962"}
READY = TASK | {"program": PROGRAM}
VARIANT = "How many quills are in 5 boxes of 8?"
NO_MODEL = {"KVGRAFT_MODEL": "/missing.gguf"}


def as_lines(*tasks):
    return "".join(json.dumps(task) + "\n" for task in tasks)


def learn(kvgraft, task, *flags, **options):
    return kvgraft.json("learn", "-", *flags, stdin=as_lines(task), **options)


def stored_bytes(kvgraft):
    return b"".join(path.read_bytes() for path in kvgraft.store.rglob("*") if path.is_file())


def test_the_examples_are_recalled_and_rebound_with_no_model(kvgraft):
    learned = kvgraft.lines("learn", EXAMPLES / "tasks.jsonl", env=NO_MODEL)
    assert {result["status"] for result in learned} == {"deposited"}
    for file, basis in [("tasks.jsonl", "recalled"), ("variants.jsonl", "rebound")]:
        rows = map(json.loads, (EXAMPLES / file).read_text().splitlines())
        results = kvgraft.lines("ask", "--batch", EXAMPLES / file, env=NO_MODEL)
        for row, result in zip(rows, results, strict=True):
            assert (result["answer"], result["basis"]) == (row["answer"], basis)
            assert result["verified"] == (basis == "recalled")
            assert result["source"]["id"] == row["id"].partition("-")[0]
            assert result["logits_sha256"] is None
            assert result["usage"]["decoded_tokens"] == 0


def test_each_task_gets_its_status_and_a_bad_record_its_line(kvgraft):
    other = {"question": "What is 2 + 3?"}
    tasks = as_lines(READY, TASK, other | {"answer": 5, "program": "print(6)"}, other)
    tasks += "{oops\n" + as_lines(other | {"answer": "2 + 3 = 5\n#### 5"})
    result = kvgraft("learn", "-", "--no-solve", "--json", stdin=tasks, status=2)
    statuses = [json.loads(line)["status"] for line in result.stdout.splitlines()]
    assert statuses == ["deposited", "known", "rejected", "unverifiable", "unsolved"]
    assert "line 5" in result.stderr
    assert [entry["id"] for entry in kvgraft.lines("ls")] == ["pens"]


def test_a_corrected_answer_replaces_the_deposit(kvgraft):
    learn(kvgraft, TASK | {"answer": 63, "program": PROGRAM.replace("*", "+")})
    assert learn(kvgraft, READY)["status"] == "deposited"
    assert kvgraft.json("ask", TASK["question"])["answer"] == "962"


def test_a_corrected_program_replaces_the_deposit_if_it_passes_the_old_checks(kvgraft):
    learn(kvgraft, TASK | {"program": "boxes = 26\nprint(boxes * 37)"})
    unchecked = {"question": TASK["question"]}
    assert learn(kvgraft, unchecked | {"program": "n = 26\nprint(n)"})["status"] == "rejected"
    assert learn(kvgraft, unchecked | {"program": PROGRAM})["status"] == "deposited"
    assert learn(kvgraft, READY)["status"] == "known"
    assert kvgraft.json("ask", VARIANT, env=NO_MODEL)["answer"] == "40"


def test_another_program_escapes_no_old_check(kvgraft):
    task = {"question": "Write double(n).", "test": "assert double(3) == 6"}
    checker = ["--verify-with", "true"]
    learn(kvgraft, task | {"program": "def double(n): return 2 * n"}, *checker)
    other = task | {"program": "def double(n): return n + n"}
    assert learn(kvgraft, other)["status"] == "unverifiable"
    weaker = task | {"test": "assert double(2) == 4", "program": "def double(n): return n * n"}
    assert learn(kvgraft, weaker, *checker)["status"] == "rejected"
    assert learn(kvgraft, other, *checker)["status"] == "deposited"


def test_two_programs_for_one_question_settle_on_the_last(kvgraft):
    other = READY | {"program": PROGRAM.replace("boxes * pens", "pens * boxes")}
    for statuses in (["deposited", "deposited"], ["known", "known"]):
        results = kvgraft.lines("learn", "-", stdin=as_lines(READY, other))
        assert [result["status"] for result in results] == statuses
        assert kvgraft.json("show", "pens")["program"] == other["program"]
    assert learn(kvgraft, READY)["status"] == "deposited"


def test_a_known_task_leaves_its_checks_with_the_deposit(kvgraft):
    def task(value, **fields):
        test = f"def check(f): assert f({value}) == {2 * value}"
        return {"id": "f", "question": "Write f.", "entry_point": "f", "test": test} | fields

    learn(kvgraft, task(2, program="def f(n): return 2 * n"))
    assert learn(kvgraft, task(3))["status"] == "known"
    kept = kvgraft.json("show", "f")
    assert learn(kvgraft, task(3))["status"] == "known"
    assert kvgraft.json("show", "f") == kept
    for value, wrong in [(2, "n * n"), (3, "n + 3")]:
        weaker = task(value, program=f"def f(n): return {wrong}")
        assert learn(kvgraft, weaker)["status"] == "rejected"
    assert learn(kvgraft, task(2), "--verify-with", "true")["status"] == "known"
    assert kvgraft.json("show", "f")["verifier"]["command"]


def test_one_failed_check_is_not_outweighed_by_another(kvgraft):
    learn(kvgraft, READY | {"test": "assert boxes == 26"})
    learn(kvgraft, {"question": "Write f.", "test": "assert f()", "program": "f = lambda: 1"})
    assert kvgraft.json("ask", "Write f.")["checked_by"] == "test"
    for flags in [
        (TASK["question"], "--verify-with", "false"),
        ("Write f.", "--verify-with", "true", "--via", "graft"),
    ]:
        result = kvgraft.json("ask", *flags, "-n", 8, "--explain")
        assert (result["verified"], result["checked_by"]) == (False, None)


def test_no_number_is_read_or_written_through_the_locale():
    by_locale = re.compile(r"\b(strto(d|f|ld)|atof|sto(d|f|ld)|s?scanf|sn?printf)\(")
    sources = [path for path in (ROOT / "src").rglob("*") if path.suffix in (".h", ".cpp")]
    assert [path.name for path in sources if by_locale.search(path.read_text())] == []


def test_a_damaged_deposit_is_passed_over_until_it_is_learned_again(kvgraft):
    learn(kvgraft, READY)
    alter_library(kvgraft, "UPDATE solutions SET content = replace(content, '962', '963')")
    routed = kvgraft("route", TASK["question"], "--json")
    assert json.loads(routed.stdout) == {"source": None} and "pens: " in routed.stderr
    assert learn(kvgraft, READY)["status"] == "deposited"
    assert kvgraft.json("check")["ok"]


@pytest.mark.parametrize(
    ("question", "program", "answer", "variant"),
    [
        ("What is 12 over 4?", "a = 12\nb = 4\nprint(a / b)", 3, f"What is {10**17 + 2} over 2?"),
        (
            "8 people greet each other. How often?",
            "n = 8\nprint(n * 7)",
            56,
            "9 people greet each other. How often?",
        ),
        (
            "Give half of 12 eggs to 2 friends. What is left?",
            "eggs = 12\nparts = 2\nprint(eggs / parts)",
            6,
            "Give half of 12 eggs to 3 friends. What is left?",
        ),
        (
            "A pole of 3 m costs $100. How many cm is it?",
            "m = 3\nCM_PER_M = 100\nprint(m * CM_PER_M)",
            300,
            "A pole of 3 m costs $80. How many cm is it?",
        ),
    ],
)
def test_lost_digits_and_constants_are_not_rebound(kvgraft, question, program, answer, variant):
    learn(kvgraft, {"question": question, "program": program, "answer": answer})
    result = kvgraft.json("ask", variant, "-n", 1)
    assert (result["basis"], result["source"]) == ("model", None)


def test_rm_goes_on_past_a_mistyped_id(kvgraft):
    learn(kvgraft, READY)
    assert "no entry 'typo'" in kvgraft("rm", "typo", "pens", status=2).stderr
    assert kvgraft.lines("ls") == []


def test_ask_stores_nothing_without_the_cache(kvgraft):
    kvgraft("ask", VARIANT, "-n", 2, "--no-cache")
    assert kvgraft.json("status")["blocks"] == 0


@pytest.mark.parametrize("architecture", ["llama", "gemma3", "qwen35"])
def test_a_graft_gives_the_logits_of_pasted_text(kvgraft, architecture):
    model = ("-m", tiny_model(architecture))
    captured = learn(kvgraft, READY, "--eager", *model)["usage"]["computed_tokens"]
    for question in (TASK["question"], VARIANT, "How many quills fit in boxes?"):
        grafted, pasted = (
            kvgraft.json("ask", question, "--via", via, "-n", 8, *model)
            for via in ("graft", "paste")
        )
        assert grafted["basis"] == "adapted"
        assert grafted["logits_sha256"] and grafted["logits_sha256"] == pasted["logits_sha256"]
        assert grafted["usage"]["grafted_tokens"] >= captured > 0
        assert pasted["usage"]["grafted_tokens"] == 0


def test_a_deposit_outlives_its_model(kvgraft):
    captured = learn(kvgraft, READY, "--eager")["usage"]["computed_tokens"]
    flags = ("--via", "graft", "-n", 2, "-m", tiny_model("qwen3"))
    first, second = (kvgraft.json("ask", q, *flags) for q in (VARIANT, TASK["question"]))
    assert first["usage"]["computed_tokens"] > captured > second["usage"]["computed_tokens"]
    assert second["usage"]["grafted_tokens"] >= captured


def test_equal_numbers_that_cannot_be_told_apart_must_change_together(kvgraft):
    program = "a = 5\nb = 5\nprint(a * a + b)"
    learn(kvgraft, {"question": "Square 5, add 5.", "answer": 30, "program": program})
    assert kvgraft.json("ask", "Square 3, add 3.")["answer"] == "12"
    assert kvgraft.json("ask", "Square 3, add 8.", "-n", 2)["source"] is None


def test_a_lookalike_is_left_to_the_model_alone(kvgraft):
    question = "Ann has 9 figs and Bob has 4. How many more has Ann than Bob?"
    learn(kvgraft, {"question": question, "answer": 5, "program": "a = 9\nb = 4\nprint(a - b)"})
    edits = [("Ann than Bob", "Bob than Ann"), ("more", "times more"), ("4.", "-4."), ("9", "9%")]
    batch = as_lines(*({"question": question.replace(*edit)} for edit in edits))
    results = kvgraft.lines("ask", "--batch", "-", "-n", 2, stdin=batch)
    assert [result["basis"] for result in results] == ["model", "model", "none", "model"]
    for result in results:
        assert (result["source"], result["verified"]) == (None, False)
        assert result["nearest"]["text"].startswith(question)


def test_the_model_alone_answers_unverified_and_deposits_nothing(kvgraft):
    learn(kvgraft, READY)
    assert kvgraft.json("route", "Who wrote Hamlet?") == {"source": None}
    for flags in [("Who wrote Hamlet?",), (TASK["question"], "--via", "bare")]:
        result = kvgraft.json("ask", *flags, "--effort", 3, "-n", 4)
        assert (result["basis"], result["source"], result["verified"]) == ("model", None, False)
        assert 4 < result["usage"]["decoded_tokens"] <= 12
    assert len(kvgraft.lines("ls")) == 1


def test_learn_rebinds_before_it_solves(kvgraft):
    learn(kvgraft, READY)
    result = learn(kvgraft, {"question": VARIANT, "answer": 40}, env=NO_MODEL)
    assert (result["status"], result["rung"]) == ("deposited", "rebound")


def test_a_teacher_hears_of_its_failure_but_never_the_answer(kvgraft, teacher):
    teacher.replies = [fenced(PROGRAM.replace("*", "+")), fenced(PROGRAM)]
    result = learn(kvgraft, TASK, *teacher.flags)
    assert (result["status"], result["rung"]) == ("deposited", "teacher")
    assert "prints 63, which is wrong" in str(teacher.requests[1])
    assert not any("962" in str(request) for request in teacher.requests)

    evidence = kvgraft.json("show", "pens")["evidence"]
    assert evidence["model"].startswith("big at") and evidence["tokens_spent"] >= 240
    assert kvgraft.json("ask", VARIANT)["answer"] == "40"
    ledger = kvgraft.json("status")["knowledge"]
    usage = result["usage"]
    assert ledger["tokens_spent"] == usage["computed_tokens"] + usage["decoded_tokens"]
    assert (ledger["tokens_saved"], ledger["rebound"]) == (evidence["tokens_spent"], 1)


def test_a_teacher_gets_its_own_key_and_not_openais(kvgraft, teacher):
    teacher.replies = [fenced(PROGRAM)] * 2
    run = ("learn", "-", *teacher.flags)
    env = {"OPENAI_API_KEY": "theirs"}
    assert "KVGRAFT_TEACHER_KEY" in kvgraft(*run, stdin=as_lines(TASK), env=env).stderr
    assert teacher.key is None
    kvgraft("rm", "pens")
    kvgraft(*run, stdin=as_lines(TASK), env=env | {"KVGRAFT_TEACHER_KEY": "ours"})
    assert teacher.key == "Bearer ours"


def test_cut_off_output_is_never_deposited(kvgraft, teacher):
    teacher.replies = [completion(fenced(PROGRAM), "length")] * 5
    result = learn(kvgraft, TASK, *teacher.flags)
    assert result["status"] == "unsolved"
    assert len(teacher.requests) == 3, "the token budget ends the tries"
    assert kvgraft.lines("ls") == []


def test_a_local_teacher_is_tried_once_within_the_budget(kvgraft):
    flags = ("--teacher", tiny_model("qwen3"), "--token-budget", 10)
    first, again = (learn(kvgraft, TASK, *flags) for _ in range(2))
    assert first["status"] == again["status"] == "unsolved"
    assert (first["usage"]["decoded_tokens"], again["usage"]["decoded_tokens"]) == (20, 0)


def test_learning_resumes_after_an_interrupt(kvgraft, teacher, tmp_path):
    tasks = tmp_path / "tasks.jsonl"
    later = {"question": "What is the product of 26 and 37?", "answer": 962}
    tasks.write_text(as_lines(READY, later))
    command = [BINARY, "learn", tasks, *teacher.flags]

    def interrupt():
        process.send_signal(signal.SIGINT)
        process.wait()
        return ""

    teacher.replies = [interrupt, fenced(PROGRAM)]
    process = subprocess.Popen(command, env=kvgraft.env, stderr=subprocess.PIPE, text=True)
    assert "interrupted at line 2" in process.communicate()[1]
    assert process.returncode == 1
    assert [result["status"] for result in kvgraft.lines(*command[1:])] == ["known", "deposited"]


def test_the_users_checker_decides_and_a_task_file_names_none(kvgraft, tmp_path):
    task = {"question": TASK["question"], "program": PROGRAM}
    made = tmp_path / "made"
    assert learn(kvgraft, task | {"verify_with": f"touch {made}"})["status"] == "unverifiable"
    refused = learn(kvgraft, task, "--verify-with", "echo too many; false")
    assert refused["status"] == "rejected" and "too many" in refused["reason"]
    kvgraft("learn", "-", "--verify-with", tmp_path / "missing", stdin=as_lines(task), status=2)

    task["question"] += f" $(touch {made})"
    checker = 'grep -q quills && test "$KVGRAFT_ANSWER" = 962'
    assert learn(kvgraft, task, "--verify-with", checker)["status"] == "deposited"
    assert not made.exists()


def test_the_users_checker_outweighs_a_deposit(kvgraft):
    learn(kvgraft, READY)
    accepted, refused = (
        kvgraft.json("ask", TASK["question"], "--verify-with", checker, "-n", 2)
        for checker in ("true", "false")
    )
    assert (accepted["basis"], accepted["verified"]) == ("recalled", True)
    assert (refused["basis"], refused["verified"]) == ("adapted", False)


def test_rm_leaves_no_route_text_or_state(kvgraft, teacher):
    teacher.replies = [fenced(PROGRAM)]
    learn(kvgraft, TASK, *teacher.flags)
    kvgraft("ask", VARIANT, "--via", "graft", "-n", 2)
    assert b"quills" in stored_bytes(kvgraft)
    kvgraft("rm", "pens")
    assert kvgraft.json("route", TASK["question"]) == {"source": None}
    assert b"quill" not in stored_bytes(kvgraft)
    assert kvgraft.json("status")["blocks"] == 0
    assert "no entry 'pens'" in kvgraft("show", "pens", status=2).stderr


def test_tenants_share_no_knowledge(kvgraft):
    learn(kvgraft, READY, "--tenant", "../one")
    assert kvgraft.json("route", VARIANT, "--tenant", "../one")["source"]["id"] == "pens"
    assert kvgraft.json("route", VARIANT, "--tenant", "two") == {"source": None}
    assert kvgraft.lines("ls") == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("ask",), "give a question"),
        (("ask", " "), "no question"),
        (("ask", "x", "--via", "magic"), "magic"),
        (("ask", "x", "--effort", 0), "effort"),
        (("ask", "word " * 200, "-c", 64), "context"),
        (("learn", "/missing.jsonl"), "missing.jsonl"),
        (("learn", BINARY), "not text"),
        (("rm", "nothing"), "no entry"),
    ],
)
def test_bad_input_gets_one_line(kvgraft, arguments, cause):
    (line,) = kvgraft(*arguments, status=2).stderr.splitlines()
    assert cause in line
