"""The model's own tries at a task: its thoughts, its budget and its batches."""

import json
from itertools import pairwise

import pytest
from actors import EOS, KINDS, chain, tiny_models, write_model

TASK = json.dumps({"question": "How many melons are in 17 crates of 23?", "answer": 391})
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.reasoning_content %}"
    "<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PROGRAM = "crates = 17\neach = 23\nprint(crates * each)"


def write_thinker(path, words, follows):
    """After a line end it says the first word, and then as `follows` has it, by their places."""
    first = len(tiny_models.VOCAB)
    newline = [text for text, _ in tiny_models.VOCAB].index("<0x0A>")
    words = [(word, KINDS.CONTROL if word[0] == "<" else KINDS.NORMAL) for word in words]
    order = {first + one: EOS if other is None else first + other for one, other in follows}
    return write_model(path, TEMPLATE, words, chain({newline: first} | order, first + len(words)))


def test_a_draft_is_as_long_as_the_budget_allows(kvgraft, tmp_path):
    model = write_thinker(tmp_path / "m.gguf", ["# on and on"], [(0, 0)])
    flags = ("-m", model, "--samples", 0, "--token-budget", 900, "--reasoning", "off")
    result = kvgraft.json("learn", "-", *flags, "-c", 2048, stdin=TASK)
    assert result["usage"]["decoded_tokens"] == 900
    assert "cut off after 900 tokens; see --token-budget" in result["reason"]
    assert "see -c" in kvgraft.json("learn", "-", *flags, "-c", 1400, stdin=TASK)["reason"]


@pytest.mark.parametrize(("reasoning", "status"), [("on", "deposited"), ("off", "unsolved")])
def test_a_boxed_answer_is_read_from_the_thoughts(kvgraft, tmp_path, reasoning, status):
    words = ["It is \\boxed{391}", "</think>"]
    model = write_thinker(tmp_path / "m.gguf", words, [(0, 1), (1, 1)])
    flags = ("-m", model, "--samples", 0, "--token-budget", 30, "--reasoning", reasoning)
    result = kvgraft.json("learn", "-", *flags, "-c", 2048, stdin=TASK)
    assert result["status"] == status


@pytest.mark.parametrize(("reasoning", "tokens"), [("on", 4), ("auto", 2), ("off", 2)])
def test_the_program_follows_the_thoughts(kvgraft, tmp_path, reasoning, tokens):
    model = write_thinker(tmp_path / "m.gguf", [PROGRAM], pairwise([0, None]))
    flags = ("-m", model, "--reasoning", reasoning, "-c", 2048)
    result = kvgraft.json("learn", "-", *flags, stdin=TASK)
    assert (result["rung"], result["usage"]["decoded_tokens"]) == ("greedy", tokens)


def test_samples_compute_their_prompt_once_and_get_the_same_drafts(kvgraft, tmp_path):
    def learn(slots):
        flags = ("--parallel", slots, "--samples", 6, "--token-budget", 2400, "-c", 2048)
        place = ("--store", tmp_path / str(slots))
        result = kvgraft("learn", "-", "--json", *flags, *place, stdin=TASK, env=debug)
        drafts = [line for line in result.stderr.split("kvgraft: ") if line.startswith("sampled")]
        return json.loads(result.stdout)["usage"], drafts

    debug = {"KVGRAFT_LOG": "debug"}
    (alone, drafts), (together, same) = learn(1), learn(4)
    assert len(drafts) >= 4 and same == drafts
    assert together["decoded_tokens"] == alone["decoded_tokens"] <= 2400
    assert together["computed_tokens"] < 1.1 * alone["computed_tokens"]
