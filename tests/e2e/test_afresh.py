"""Programs whose output changes by itself: those that read the clock or throw dice."""

import time

from serving import Server
from test_fit import known
from test_flywheel import NO_MODEL, READY, as_lines

CLOCK = {"question": "What time is it now?", "program": "import time\nprint(time.time_ns())"}
DICE = {
    "question": "Pick a number below 900000000000.",
    "program": "import random\nlimit = 900000000000\nprint(random.randrange(limit))",
}
ZONE = {"question": "Which zone am I in?", "program": "import time\nprint(time.strftime('%z'))"}


def teach(kvgraft, *tasks, flags=("--confirmed",), env=None):
    stdin = as_lines(*tasks)
    results = kvgraft.lines("learn", "-", "--lazy", *flags, stdin=stdin, env=NO_MODEL | (env or {}))
    assert [result["status"] for result in results] == ["deposited"] * len(tasks)
    return [result["entry"] for result in results]


def test_a_program_that_may_vary_is_run_for_each_question(kvgraft, tmp_path):
    clock, _ = teach(kvgraft, CLOCK, DICE)
    kvgraft("confirm", "Tell me the hour.", "--as", clock)
    kvgraft("export", tmp_path / "bundle.tar")
    for store in (kvgraft.store, tmp_path / "elsewhere"):
        kvgraft.env["KVGRAFT_STORE"] = str(store)
        kvgraft("import", "--trust", tmp_path / "bundle.tar")
        start = time.time_ns()
        asked = [CLOCK["question"], "Tell me the hour.", *[DICE["question"]] * 2]
        *results, other = known(kvgraft, *asked, "Pick a number below 1.")
        own, reworded, first, second = (int(result["answer"]) for result in results)
        assert start < own < reworded and first != second and other["answer"] == "0"


def test_its_checks_lapse_when_its_output_changes(kvgraft):
    teach(kvgraft, ZONE | {"answer": "+0100"}, flags=(), env={"TZ": "CET-1"})
    for zone, answer, check in [("CET-1", "+0100", "answer"), ("Asia/Tokyo", "+0900", None)]:
        result = kvgraft.json("ask", ZONE["question"], env=NO_MODEL | {"TZ": zone})
        assert (result["answer"], result["checked_by"]) == (answer, check)
    grafted = kvgraft.json("ask", ZONE["question"], "--via", "graft", "-n", 2, env={"TZ": "EST5"})
    assert (grafted["answer"], grafted["verified"]) == ("-0500", False)


def test_where_no_program_may_run_its_old_output_is_not_given(kvgraft):
    teach(kvgraft, CLOCK, READY | {"program": f"import datetime, math\n{READY['program']}"})
    with Server(kvgraft.store) as server:
        clock, steady = (
            server.call("POST", "/v1/ask", json={"question": task["question"]})
            for task in (CLOCK, READY)
        )
    assert (clock["answer"], clock["verified"]) == (None, False)
    assert "no program may run" in clock["text"]
    assert (steady["answer"], steady["verified"]) == ("962", True)
