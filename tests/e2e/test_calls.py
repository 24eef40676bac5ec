"""A deposit as a function: declared parameters, `call`, `eval` and conversations about values."""

import pytest
from test_chat import chat
from test_fit import answers, known
from test_flywheel import NO_MODEL, as_lines, learn
from test_serve_flywheel import Described

POSTAGE = {
    "id": "postage",
    "question": "What do {count} parcels of {weight} kg to {zone} cost?",
    "arguments": {"count": 2, "weight": 12, "zone": "Europe"},
    "parameters": {
        "weight": {"type": "number", "unit": "kg", "maximum": 31.5},
        "zone": {"enum": ["Europe", "Asia"]},
    },
    "program": "if count > 99:\n    raise ValueError('use freight')\n"
    "print(count * (5 if weight <= 5 else 15) * {'Europe': 1, 'Asia': 3}[zone])",
    "answer": "30",
}


@pytest.fixture
def postage(kvgraft):
    kvgraft.env |= NO_MODEL
    assert learn(kvgraft, POSTAGE)["status"] == "deposited"


def test_an_answer_says_what_was_computed(kvgraft, postage):
    converted, heavy, many = known(
        kvgraft,
        "What do 3 parcels of 10 lb to asia cost?",
        "What do 3 parcels of 40 kg to Asia cost?",
        "What do 300 parcels of 4 kg to Asia cost?",
    )
    assert converted["restated"] == "What do 3 parcels of 4.5359237 kg to Asia cost?"
    assert converted["arguments"] == {"count": 3, "weight": 4.5359237, "zone": "Asia"}
    assert (converted["answer"], converted["basis"]) == ("45", "rebound")
    assert heavy["answer"] is None and "31.5" in heavy["text"]
    assert many["answer"] is None and "use freight" in many["text"]


def test_call_runs_a_deposit_on_named_values(kvgraft, postage):
    result = kvgraft.json("call", "postage", "count=4", "weight=10 lb", "zone=asia")
    assert (result["answer"], result["source"]["id"], result["verified"]) == (
        "60",
        "postage",
        False,
    )
    assert kvgraft.json("call", "postage", "count=2", "weight=12", "zone=Europe")["verified"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["count=1", "weight=40", "zone=Asia"], "31.5"),
        (["count=many", "weight=4", "zone=Asia"], "count"),
        (["count=1", "weight=4", "zone=Mars"], "Europe"),
        (["count=1", "weight=4", "zone=Asia", "colour=red"], "colour"),
        (["count"], "NAME=VALUE"),
    ],
)
def test_a_bad_call_names_its_cause(kvgraft, postage, arguments, cause):
    assert cause in kvgraft("call", "postage", *arguments, status=2).stderr


CASES = [
    {"question": "What do 3 parcels of 4 kg to Asia cost?", "answer": 45},
    {"question": "What do 3 parcels of 9 kg to Asia cost?", "answer": 1},
    {"question": "What does a letter cost?", "answer": 1},
    {"question": "Who wrote Emma?", "answer": None},
]


def assert_counted(result):
    assert (result["right"], result["wrong"], result["declined"]) == (1, 1, 2)
    assert [wrong["answer"] for wrong in result["wrong_answers"]] == ["135"]
    assert [missed["question"] for missed in result["missed"]] == [CASES[2]["question"]]


def test_eval_counts_and_records_nothing(kvgraft, postage):
    assert_counted(kvgraft.json("eval", "-", stdin=as_lines(*CASES), status=1))
    assert kvgraft.json("eval", "-", stdin=as_lines(CASES[0]))["right"] == 1
    kvgraft("confirm", CASES[0]["question"], status=2)


def test_call_and_eval_are_served(tmp_path):
    with Described(tmp_path, "--allow-code") as server:
        server.post("/v1/learn", tasks=[POSTAGE])
        arguments = {"count": 4, "weight": "10 lb", "zone": "Asia"}
        assert server.post("/v1/call", id="postage", arguments=arguments)["answer"] == "60"
        server.post("/v1/call", 400, id="postage", arguments=arguments | {"weight": 40})
        server.post("/v1/call", 404, id="nothing")
        assert_counted(server.post("/v1/eval", tasks=CASES))


def test_a_lacking_value_is_asked_for_and_later_turns_follow_on(kvgraft, yes_judge):
    learn(kvgraft, POSTAGE)
    lines = "What do 3 parcels of 4 kg cost?", "Asia", "And Europe?"
    lacking, supplied, changed = chat(kvgraft, *lines, env=yes_judge)
    assert (lacking["answer"], lacking["basis"], lacking["missing"]) == (None, "none", ["zone"])
    assert (supplied["answer"], changed["answer"]) == ("45", "15")
    assert changed["restated"] == "What do 3 parcels of 4 kg to Europe cost?"


def test_an_ambiguous_value_is_asked_back(kvgraft, postage):
    (result,) = known(kvgraft, "What do 3 parcels of 1.250 kg to Asia cost?")
    assert (result["answer"], result["missing"]) == (None, ["weight"])


def test_a_confirmed_wording_must_give_each_value(kvgraft, postage):
    refused = kvgraft("confirm", "Postage to Asia?", "--as", "postage", status=2)
    assert "weight" in refused.stderr
    kvgraft("confirm", "Postage to Asia, 4 kg times 3?", "--as", "postage")
    assert answers(
        kvgraft, "Postage to Asia, 4 kg times 3?", "Postage to Europe, 9 kg times 2?"
    ) == [
        "45",
        "30",
    ]


def test_a_function_comes_with_its_tests(kvgraft, yes_judge):
    task = {
        "question": "Remove duplicates from a list and keep the order.",
        "program": "def unique(items):\n    return list(dict.fromkeys(items))",
        "test": "assert unique([2, 1, 2]) == [2, 1]",
    }
    learn(kvgraft, task)
    (result,) = known(kvgraft, "Drop a list's duplicates, keep the order", env=yes_judge)
    assert task["program"] in result["text"] and result["tests"] == task["test"]
