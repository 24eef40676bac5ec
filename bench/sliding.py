#!/usr/bin/env python3
"""Peak memory beside llama.cpp's, and what a tight store keeps, for a model with sliding layers.

The model is random, with 12 layers of the attention of Gemma 4 12B and next to no weights.
"""

import argparse
import importlib
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONTEXT, TOKENS, BUDGET = 32768, 9000, "154M"
# llama.cpp fills its whole cache at the start, so a short prompt has nearly its whole peak.
PEER_TOKENS = 600


def write_model(path: Path) -> None:
    sys.path.insert(0, str(ROOT / "tests/tools"))
    tiny = importlib.import_module("tiny_models")
    vars(tiny)["HEADS"] = heads = 8
    m = tiny.Model(path, "gemma4", tiny.Options(1, 64, 64, 1024, "q8_0", extras=False))
    pattern = ([True] * 5 + [False]) * 2
    m.start(len(pattern), head_dim=512, kv_heads=[heads if slides else 1 for slides in pattern])
    metadata = {
        "attention.sliding_window": 1024,
        "attention.sliding_window_pattern": pattern,
        "attention.shared_kv_layers": 0,
        "attention.key_length_swa": 256,
        "attention.value_length_swa": 256,
        "rope.dimension_count_swa": 256,
        "embedding_length_per_layer_input": 0,
    }
    for key, value in metadata.items():
        m.meta(key, value)
    m.f32("rope_freqs.weight", 1 + abs(m.noise(256)))
    for block, slides in zip(tiny.blocks(len(pattern)), pattern, strict=True):
        size, row = (256, heads * 256) if slides else (512, 512)
        m.norms(block, "attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm")
        m.norms(block, "attn_q_norm", "attn_k_norm", size=size, gain=0.2)
        for name, outputs in {"attn_q": heads * size, "attn_k": row, "attn_v": row}.items():
            m.matrix(block + name, outputs, m.width)
        m.matrix(block + "attn_output", m.width, heads * size)
        m.feed_forward(block)
    m.save()


def measure(*command: object) -> tuple[bytes, float]:
    """A command's output, and its peak memory in MiB."""
    words, null = [str(word) for word in command], subprocess.DEVNULL
    with subprocess.Popen(words, stdin=null, stdout=subprocess.PIPE, stderr=null) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} failed")
    return output, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "build/kvgraft")
    parser.add_argument("--model", type=Path, help="another model with one token for each byte")
    parser.add_argument("--threads", default="2")
    args = parser.parse_args()

    text = "".join(random.Random(0).choices("abcdefghij", k=TOKENS + 50))
    with tempfile.TemporaryDirectory() as folder:
        model = args.model or Path(folder, "model.gguf")
        if not args.model:
            # In a process of its own, because a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, __file__, "--write", model], check=True)
        flags = ["-m", model, "-c", CONTEXT, "-t", args.threads, "-n", 1]
        run = [args.binary, "run", *flags, "--store", f"{folder}/store", "--budget", BUDGET]
        _, ours = measure(*run, "-p", text[: TOKENS - 1])
        longer, _ = measure(*run, "-p", text, "--json")
        _, peer = measure("llama-completion", *flags, "-no-cnv", "-p", text[:PEER_TOKENS])
    print(f"peak memory: {ours:.0f} MiB, against llama.cpp's {peer:.0f}: {ours / peer:.2f}x")
    grafted = json.loads(longer)["usage"]["grafted_tokens"]
    print(f"under --budget {BUDGET}, a longer prompt grafts {grafted} of {TOKENS} tokens")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        write_model(Path(sys.argv[2]))
    else:
        main()
