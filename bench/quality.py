#!/usr/bin/env python3
"""Check that exact is also right: KL divergence and perplexity, beside llama.cpp's own kernels.

Both engines read the same files, which llama-quantize makes from one F16 GGUF.
"""

import argparse
import json
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import llama_peer
import numpy as np
from numpy.typing import NDArray
from peer import KVGRAFT, kvgraft

Floats = NDArray[np.float64]
Tokens = list[int]


def log_probabilities(logits: Path, rows: int) -> Floats:
    values = np.fromfile(logits, np.float32).reshape(rows, -1).astype(np.float64)
    values -= values.max(axis=1, keepdims=True)
    result: Floats = values - np.log(np.exp(values).sum(axis=1, keepdims=True))
    return result


def peer_log_probabilities(model: Path, sequences: list[Tokens], folder: Path) -> Iterator[Floats]:
    """For each sequence, what the peer predicts after each of its tokens."""
    files = [folder / f"{model.stem}-{i}.logits" for i in range(len(sequences))]
    llama_peer.call("logits", model=model, sequences=sequences, files=files)
    for tokens, file in zip(sequences, files, strict=True):
        yield log_probabilities(file, len(tokens))
        file.unlink()


def divergence(reference: Floats, other: Floats) -> float:
    return float((np.exp(reference) * (reference - other)).sum(axis=1).mean())


def compare_divergence(f16: Path, model: Path, texts: list[str], count: int, folder: Path) -> str:
    """Mean KL from the peer's F16 run, along `count` tokens sampled after each text."""
    sequences = llama_peer.call("tokenize", model=f16, texts=texts)
    dumps = [folder / f"ours-{i}.logits" for i in range(len(texts))]
    for text, tokens, dump in zip(texts, sequences, dumps, strict=True):
        flags = f"-n {count} --temp 1 --seed 1 --ignore-eos --no-cache --dump-logits".split()
        tokens += kvgraft("run", "-m", model, "-p", text, *flags, dump)["tokens"][:-1]
    references, peers = (peer_log_probabilities(m, sequences, folder) for m in (f16, model))
    pairs = [
        [divergence(reference[-count:], x) for x in (log_probabilities(dump, count), peer[-count:])]
        for reference, peer, dump in zip(references, peers, dumps, strict=True)
    ]
    ours, theirs = np.mean(pairs, axis=0)
    return f"{ours:.5f} / {theirs:.5f} = {ours / theirs:.2f}"


@contextmanager
def served(model: Path, folder: Path) -> Iterator[str]:
    command = [str(word) for word in (KVGRAFT, "serve", "-m", model, "--store", folder / "store")]
    command += ["--port", "0", "--parallel", "1", "-c", "1024", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.terminate()


def our_log_likelihoods(url: str, tokens: Tokens) -> list[float]:
    body = json.dumps({"prompt": tokens, "max_tokens": 0, "echo": True, "logprobs": 0}).encode()
    headers = {"Content-Type": "application/json"}
    with urllib.request.urlopen(
        urllib.request.Request(f"{url}/v1/completions", body, headers)
    ) as r:
        return list(json.load(r)["choices"][0]["logprobs"]["token_logprobs"][1:])


def compare_perplexity(model: Path, texts: list[str], count: int, folder: Path) -> str:
    """Over the first `count` tokens of each text."""
    sequences = [t[:count] for t in llama_peer.call("tokenize", model=model, texts=texts)]
    with served(model, folder) as url:
        own = [our_log_likelihoods(url, tokens) for tokens in sequences]
    peers = peer_log_probabilities(model, sequences, folder)
    peer = [p[np.arange(len(t) - 1), t[1:]] for p, t in zip(peers, sequences, strict=True)]
    ours, theirs = (np.exp(-np.concatenate(x).mean()) for x in (own, peer))
    return f"{ours:.3f} / {theirs:.3f} = {ours / theirs:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["kl", "perplexity"])
    parser.add_argument("model", type=Path, help="a GGUF; for kl, an F16 one")
    parser.add_argument("articles", type=Path, help="a folder of .txt files")
    parser.add_argument("--types", nargs="*", default=["Q8_0"], help="none: the model as it is")
    parser.add_argument("--articles-used", type=int, default=24)
    parser.add_argument("--tokens", type=int, default=128, help="for each article")
    args = parser.parse_args()

    texts = [path.read_text() for path in sorted(args.articles.glob("*.txt"))[: args.articles_used]]
    for kind in args.types or [None]:
        with tempfile.TemporaryDirectory() as name:
            folder, model = Path(name), args.model
            if kind:
                model = folder / f"{kind}.gguf"
                quantize = ["llama-quantize", args.model, model]
                subprocess.run([*quantize, kind], check=True, capture_output=True)
            if args.measure == "kl":
                openings = [text[:400] for text in texts]
                figures = compare_divergence(args.model, model, openings, args.tokens, folder)
            else:
                figures = compare_perplexity(model, texts, args.tokens, folder)
            print(f"| {kind or model.name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
