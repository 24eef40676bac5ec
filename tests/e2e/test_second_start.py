"""What a second process takes from the first: the probe, a vocabulary and earlier replies."""

import itertools
import json
import random
import struct
from pathlib import Path

import gguf
import pytest
from actors import tiny_models
from conftest import tiny_model

RUN = ["run", "-p", "Water boils at", "-n", 4, "--json"]
DEBUG = {"KVGRAFT_LOG": "debug"}


@pytest.fixture(autouse=True)
def own_cache(kvgraft, tmp_path):
    kvgraft.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")


@pytest.mark.parametrize("architecture", ["llama", "gemma4", "deepseek2", "qwen35"])
def test_the_probe_is_remembered_and_its_state_is_grafted(kvgraft, architecture):
    run = [*RUN, "-m", tiny_model(architecture)]
    first, second = kvgraft(*run, env=DEBUG), kvgraft(*run, env=DEBUG)
    assert ("probing" in first.stderr, "probing" in second.stderr) == (True, False)
    cold, grafted = json.loads(first.stdout), json.loads(second.stdout)
    assert grafted["usage"]["computed_tokens"] == 1
    assert grafted["logits_sha256"] == cold["logits_sha256"]


@pytest.mark.parametrize(
    "env",
    [{"KVGRAFT_ISA": "scalar"}, {"LLAMA_ATTN_ROT_DISABLE": "1"}, {"KVGRAFT_EXACTNESS": "pinned"}],
    ids=["kernels", "graph", "pinned"],
)
def test_whatever_may_change_the_logits_is_probed_again(kvgraft, env):
    run = [*RUN, "-ctk", "q8_0", "-ctv", "q8_0"]
    kvgraft(*run)
    assert "probing" in kvgraft(*run, env=DEBUG | env).stderr


@pytest.fixture
def wordy_model(tmp_path, monkeypatch):
    """BPE with each word of up to eight letters, and a merge for each way to cut it in two."""
    words = ["".join(word) for n in range(1, 9) for word in itertools.product("abc", repeat=n)]
    merges = [f"{word[:cut]} {word[cut:]}" for word in words for cut in range(1, len(word))]
    random.Random(1).shuffle(merges)
    added = [(word, gguf.TokenType.NORMAL) for word in [*words, "\u0120", "\u010a"]]
    monkeypatch.setattr(tiny_models, "VOCAB", tiny_models.VOCAB[:3] + added)
    path = tmp_path / "wordy.gguf"
    model = tiny_models.Model(path, "llama", tiny_models.Options(1, 64, 64, 32, "f16", False))
    monkeypatch.setattr(model.writer, "add_tokenizer_model", lambda _: None)
    model.writer.add_string("tokenizer.ggml.model", "gpt2")
    model.writer.add_tokenizer_pre("gpt-2")
    model.writer.add_token_merges(merges)
    tiny_models.llama(model)
    model.save()
    return path


def test_a_large_vocabulary_is_loaded_from_a_shorter_copy(kvgraft, wordy_model):
    text = "".join(random.Random(2).choices("abc ", [9, 9, 9, 1], k=3000))
    run = ["run", "-m", wordy_model, "-p", text, "-n", 4, "--json"]
    first, second = kvgraft(*run, env=DEBUG), kvgraft(*run, env=DEBUG)
    assert ("vocab only" in first.stderr, "vocab only" in second.stderr) == (False, True)
    cold, grafted = json.loads(first.stdout), json.loads(second.stdout)
    assert grafted["usage"]["grafted_tokens"] == cold["usage"]["prompt_tokens"] - 1
    assert (grafted["text"], grafted["logits_sha256"]) == (cold["text"], cold["logits_sha256"])


def test_a_reply_is_drafted_from_the_last_until_the_prompts_are_wiped(kvgraft):
    run = ["run", "-p", "Water boils at", "-n", 40, "--ignore-eos", "--presence-penalty", 100]
    first, second = kvgraft.json(*run), kvgraft.json(*run)
    assert first["usage"]["drafted_tokens"] == 0
    assert second["usage"]["drafted_tokens"] > 20
    assert second["logits_sha256"] == first["logits_sha256"]

    def is_stored():
        files = [path for path in Path(kvgraft.store).rglob("*") if path.is_file()]
        return any(struct.pack("8i", *first["tokens"][:8]) in path.read_bytes() for path in files)

    assert is_stored()
    kvgraft.json("gc", "--prompts")
    assert not is_stored()
    assert kvgraft.json(*run)["usage"]["drafted_tokens"] == 0
