"""Each architecture gives the bytes that it always has, and they are close to llama.cpp's."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, tiny_model

HASHES = dict(
    line.split() for line in (ROOT / "tests/fixtures/model_hashes.txt").read_text().splitlines()
)
# Longer than a chunk of attention, and than several of the tiny models' sliding windows.
PROMPT = "Graft the longest stored prefix, compute the rest, and capture what is new. " * 2


@pytest.fixture(scope="module")
def f16_models(tmp_path_factory):
    """With RoPE scaling and biases, at a width that fills no vector."""
    folder = tmp_path_factory.mktemp("models")
    flags = ["--type", "f16", "--extras", "--width", "104", "--ffn", "150"]
    subprocess.run(
        [sys.executable, ROOT / "tests/tools/tiny_models.py", folder, *flags], check=True
    )
    return folder


@pytest.mark.parametrize("architecture", HASHES)
def test_golden_hash_on_each_instruction_set(kvgraft, architecture):
    refusal = kvgraft("run", "-p", PROMPT, env={"KVGRAFT_ISA": "mmx"}, status=2).stderr
    for isa in refusal.split("choose one of: ")[1].strip().split(", "):
        flags = ["-m", tiny_model(architecture), "-p", PROMPT, "-n", 8, "--no-cache"]
        result = kvgraft.json("run", *flags, env={"KVGRAFT_ISA": isa})
        assert result["exactness"] == "portable"
        assert result["logits_sha256"] == HASHES[architecture], isa


@pytest.mark.parametrize("architecture", HASHES)
def test_close_to_llama_cpp(kvgraft, f16_models, tmp_path, architecture):
    def log_probabilities(level):
        dump = tmp_path / level
        flags = ["-m", f16_models / f"{architecture}-f16.gguf", "--dump-logits", dump, "-n", 8]
        # The grammar makes both runs take the same tokens.
        flags += ["--grammar", 'root ::= "abcdefghij"', "--no-cache", "-t", 1]
        result = kvgraft.json("run", "-p", PROMPT, *flags, env={"KVGRAFT_EXACTNESS": level})
        assert result["exactness"] == level
        logits = np.fromfile(dump, np.float32).reshape(8, -1).astype(float)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    ours, theirs = log_probabilities("portable"), log_probabilities("pinned")
    divergence = (np.exp(theirs) * (theirs - ours)).sum(axis=1).mean()
    assert divergence < 0.001
