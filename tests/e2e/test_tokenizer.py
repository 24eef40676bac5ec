"""Long runs of characters, and user-defined tokens in a user's text."""

import itertools
import random
import resource

import pytest
from actors import KINDS, tiny_models, write_model
from serving import Server, user

PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
SPELLING = {byte: chr(byte) for byte in PRINTABLE} | {
    byte: chr(256 + i) for i, byte in enumerate(sorted(set(range(256)) - set(PRINTABLE)))
}


def spelt(text):
    return "".join(SPELLING[byte] for byte in text.encode())


def bpe_model(path, pre_tokenizer):
    """Byte-level BPE, in which two equal letters, digits or marks are a token."""
    pairs = [(spelt(c), spelt(c)) for c in "ab1- "]
    words = [*SPELLING.values(), *map("".join, pairs)]

    def build(model):
        tiny_models.llama(model)
        model.writer.add_tokenizer_model("gpt2")
        model.writer.add_tokenizer_pre(pre_tokenizer)
        model.writer.add_token_merges([" ".join(pair) for pair in pairs])

    vocabulary = [(word, KINDS.NORMAL) for word in words] + [("<div>", KINDS.USER_DEFINED)]
    return write_model(path, tiny_models.CHATML, vocabulary, build)


def tokens(server, text):
    return server.post("/tokenize", content=text, parse_special=False)["tokens"]


@pytest.fixture
def small_stacks():
    """A child's threads get 1 MiB."""
    before = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_STACK, before)


@pytest.mark.parametrize("pre_tokenizer", ["gpt-4o", "tekken", "exaone-moe", "bloom"])
def test_a_long_run_of_any_kind_becomes_tokens(tmp_path, small_stacks, pre_tokenizer):
    model = bpe_model(tmp_path / "bpe.gguf", pre_tokenizer)
    with Server(tmp_path / "store", "-m", model, "-c", 256) as server:
        for unit in "a", "A", "1", " ", "\n", "-", "é", "語", "🙂", "A b", "a1":
            text = unit * (35_000 // len(unit.encode()))
            assert server.post("/detokenize", tokens=tokens(server, text))["content"] == text


def test_a_long_text_with_no_spaces_has_the_tokens_of_its_lines(tmp_path):
    choose = random.Random(1).choices
    words = ["aa", "b", "bb", "1", "11", "--", "語", "'s", "<div>"]
    lines = ["".join(choose(words, k=900)) + "b\n" for _ in range(12)]
    with Server(tmp_path, "-m", bpe_model(tmp_path / "bpe.gguf", "gpt-4o"), "-c", 256) as server:
        apart = itertools.chain.from_iterable(tokens(server, "b" + line) for line in lines)
        assert tokens(server, "".join("b" + line for line in lines)) == list(apart)


def test_a_user_defined_token_stays_text_only_if_it_is_markup(tmp_path):
    markup = ["<think>", "</think>", "<tool_call>", "<|tool|>", "<plan>", "[NOTE]"]
    words = ["<div>", "</div>", "<table>"]
    template = tiny_models.CHATML + "{# </think> [/NOTE] '<' ~ 'plan' ~ '>' #}"
    kinds = [(word, KINDS.USER_DEFINED) for word in markup + words]
    model = write_model(tmp_path / "tags.gguf", template, kinds)
    with Server(tmp_path / "store", "-m", model, "-c", 256) as server:
        empty, *lengths = (
            server.chat([user(f"a{text}b")], max_tokens=1)["usage"]["prompt_tokens"]
            for text in ["", *markup, *words]
        )
    assert [length - empty for length in lengths] == [*map(len, markup), 1, 1, 1]
