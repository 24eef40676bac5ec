"""The quote that an answer from a document has, and the judge's say on it."""

import pytest
from conftest import Kvgraft
from judges import judge_who_says
from test_documents import ABOUT_FERRY, ABOUT_KETTLE, FERRY, KETTLE, ask, source, write

HOUSE = f"# House\n\nThe door is green. Guests ring twice.\n{KETTLE} The stove burns wood.\n"


@pytest.fixture
def folder(kvgraft, tmp_path):
    folder = write(tmp_path / "docs", {"house.md": HOUSE, "ferry.txt": f"Boats are few. {FERRY}"})
    kvgraft("add", folder)
    return folder


def test_the_quote_is_the_sentence_that_answers(kvgraft, folder):
    answer = ask(kvgraft, ABOUT_KETTLE)
    assert answer["quote"] == answer["source"]["quote"] == KETTLE
    assert answer["sources"] == [answer["source"]]
    assert f'The passage says: "{KETTLE}"' in kvgraft("ask", ABOUT_KETTLE, "-n", 1).stderr
    bare = ask(kvgraft, ABOUT_KETTLE, "--via", "bare")
    assert (bare["quote"], bare["sources"]) == (None, [])


@pytest.mark.parametrize(
    ("text", "question", "quote"),
    [
        (
            "门是绿色的。渡轮从十九号码头出发。炉子烧木头。",
            "渡轮从哪个码头出发",
            "渡轮从十九号码头出发。",
        ),
        (
            "# Parts\n\n|part|weight|\n|-|-|\n|K102|22|\n|K103|33|\n|K104|44|",
            "Weight of K103?",
            "|K103|33|",
        ),
        (
            "Doors are green. Take 2.5 mg of\nzinc daily. Stoves burn.",
            "Take zinc daily?",
            "Take 2.5 mg of\nzinc daily.",
        ),
        (
            "Doors are green.\n\nWho feeds the cat?\n\nRobin does.",
            "Who feeds the cat?",
            "Robin does.",
        ),
    ],
)
def test_a_quote_is_as_the_passage_has_it(kvgraft, tmp_path, text, question, quote):
    kvgraft("add", write(tmp_path / "docs", {"a.md": text}))
    assert ask(kvgraft, question)["quote"] == quote


def test_nothing_is_cited_where_the_judge_finds_no_answer(kvgraft, folder, tmp_path):
    kvgraft.env |= judge_who_says("no", tmp_path)
    answer = ask(kvgraft, ABOUT_KETTLE)
    assert (answer["basis"], answer["source"], answer["quote"]) == ("model", None, None)
    assert "judge finds no answer" in kvgraft("ask", ABOUT_KETTLE, "-n", 1, "--explain").stderr
    assert source(kvgraft, ABOUT_KETTLE)["name"].endswith("house.md")


def test_each_passage_that_the_judge_lets_pass_is_quoted_exactly(kvgraft, folder, yes_judge):
    kvgraft.env |= yes_judge
    both = (f"{ABOUT_KETTLE} {ABOUT_FERRY}", "--passages", 2)
    answer = ask(kvgraft, *both)
    assert {cited["quote"] for cited in answer["sources"]} == {KETTLE, FERRY}
    assert answer["logits_sha256"] == ask(kvgraft, *both, "--via", "paste")["logits_sha256"]


def test_with_no_judge_the_passage_that_the_reply_used_is_cited(kvgraft, tmp_path, talker):
    used = "Wrap glass in 3 layers, and box them 2 times."
    files = {"a.txt": "How to pack glass is taught on Mondays.", "b.txt": used}
    kvgraft("add", write(tmp_path / "docs", files))
    assert source(kvgraft, "How to pack glass?")["name"].endswith("a.txt")
    answer = kvgraft.json("ask", "How to pack glass?", "--passages", 2, env=talker)
    assert [(cited["name"][-5:], cited["quote"]) for cited in answer["sources"]] == [
        ("b.txt", used)
    ]


def test_a_small_model_answers_from_a_document_of_one_sentence(kvgraft, tmp_path):
    pulled = Kvgraft(tmp_path).json("pull", "HuggingFaceTB/SmolLM2-360M-Instruct")
    kvgraft("add", write(tmp_path / "docs", {"b.md": "Parking costs 4 euros a day."}))
    answer = kvgraft.json("ask", "parking cost", "-m", pulled["path"], "-n", 24)
    assert "4 euros" in answer["text"]
