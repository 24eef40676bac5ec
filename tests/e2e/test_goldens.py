"""Each architecture gives the bytes that it always has, and they are close to llama.cpp's."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, tiny_model

sys.path.insert(0, str(ROOT / "tests" / "tools"))
import tiny_models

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


@pytest.mark.parametrize(
    "isa", ["scalar", "avx2", "avx-vnni", "skylake", "cascadelake", "avx512", "neon"]
)
def test_golden_hashes(kvgraft, isa):
    refusal = kvgraft("run", "-p", PROMPT, env={"KVGRAFT_ISA": "mmx"}, status=2).stderr
    if isa not in refusal.split("choose one of: ")[1].strip().split(", "):
        pytest.skip(f"needs {isa}")
    for architecture, golden in HASHES.items():
        flags = ["-m", tiny_model(architecture), "-p", PROMPT, "-n", 8, "--no-cache"]
        result = kvgraft.json("run", *flags, env={"KVGRAFT_ISA": isa})
        assert (result["exactness"], result["logits_sha256"]) == ("portable", golden), architecture


def divergence_from_llama_cpp(kvgraft, model, *flags):
    def log_probabilities(level):
        dump = kvgraft.store.parent / level
        run = ["run", "-m", model, "--dump-logits", dump, "-n", 8, "--no-cache", "-t", 1, *flags]
        # The grammar makes both runs take the same tokens.
        run += ["--grammar", 'root ::= "abcdefghij"']
        assert kvgraft.json(*run, env={"KVGRAFT_EXACTNESS": level})["exactness"] == level
        logits = np.fromfile(dump, np.float32).reshape(8, -1).astype(float)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))

    ours, theirs = log_probabilities("portable"), log_probabilities("pinned")
    return (np.exp(theirs) * (theirs - ours)).sum(axis=1).mean()


def write_f16(path, architecture, build):
    model = tiny_models.Model(path, architecture, tiny_models.Options(1, 64, 64, 32, "f16", False))
    build(model)
    model.save()
    return path


@pytest.mark.parametrize("architecture", HASHES)
def test_close_to_llama_cpp(kvgraft, f16_models, architecture):
    model = f16_models / f"{architecture}-f16.gguf"
    assert divergence_from_llama_cpp(kvgraft, model, "-p", PROMPT) < 0.001


def test_llama_4_past_the_first_step_of_its_temperature(kvgraft, tmp_path):
    def llama4(m):
        """Three layers of chunked attention with RoPE, and one with the temperature."""
        m.start(4, head_dim=16)
        m.meta("interleave_moe_layer_step", 0)
        m.experts(2, used=1)
        for p in tiny_models.blocks(4):
            m.norms(p, "ffn_norm")
            m.norms(p, "attn_norm", gain=2)
            m.attention(p, head_dim=16, qk_gain=None)
            m.feed_forward(p)

    model = write_f16(tmp_path / "m.gguf", "llama4", llama4)
    flags = ["-m", model, "-p", (PROMPT * 60)[:8186], "-n", 8, "-c", 8448, "--no-cache"]
    result = kvgraft.json("run", *flags, "--grammar", 'root ::= "abcdefghij"')
    assert result["exactness"] == "portable"
    # Recorded with the temperatures that llama.cpp computed, on glibc.
    assert result["logits_sha256"].startswith("e5297b047cecf4a5")


def test_gemma_4_never_writes_a_suppressed_token(kvgraft, tmp_path):
    def run(suppressed, *flags):
        def build(m):
            tiny_models.gemma4(m)
            m.writer.add_array("tokenizer.ggml.suppress_tokens", [-1, 10**6, *suppressed])

        model = write_f16(tmp_path / "m.gguf", "gemma4", build)
        return kvgraft.json("run", "-m", model, "-p", PROMPT, "-n", 24, "--no-cache", *flags)[
            "text"
        ]

    favourites = set(run([]))
    tokens = [3 + ord(character) for character in favourites]
    for flags in ([], ["--temp", 1]):
        text = run(tokens, *flags)
        assert len(text) == 24
        assert not favourites & set(text)
