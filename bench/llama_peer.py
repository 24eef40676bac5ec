"""llama.cpp, compiled for this machine, as the peer that peer.py and quality.py compare with.

`python llama_peer.py` reads one request as JSON and prints the result. It needs PyPI's
llama-cpp-python, which builds llama.cpp natively as it installs.
"""

import ctypes
import importlib
import json
import os
import random
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PACKAGE = "llama-cpp-python==0.3.38"
ROOT = Path(__file__).resolve().parents[1]


def interpreter() -> str:
    """$PEER_PYTHON, or a Python under build/ that has the peer. Installing it takes minutes."""
    if chosen := os.environ.get("PEER_PYTHON"):
        return chosen
    python = ROOT / "build/peer/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    install = ["-m", "pip", "install", "--quiet", "--no-binary", "llama-cpp-python", PACKAGE]
    subprocess.run([python, *install], check=True)
    return str(python)


def call(job: str, **arguments: object) -> Any:
    """Runs one of the jobs below in a process of its own."""
    request = json.dumps([job, arguments], default=str)
    return json.loads(subprocess.check_output([interpreter(), __file__], input=request, text=True))


def peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def speed(
    llama: Any,
    model: str,
    prompt: int,
    decode: int,
    threads: int,
    state: str = "",
    **settings: bool,
) -> dict[str, float]:
    """What peer.py measures of kvgraft. `settings` has `flash` and `repack`.

    The prompt's state is read from the file `state` if that is there, and otherwise written to it.
    Python's own memory is not counted.
    """
    parameters = llama.llama_model_default_params()
    parameters.use_extra_bufts = settings["repack"]
    llama.llama_cpp.llama_model_default_params = lambda: parameters
    before, start = peak_memory(), time.perf_counter()
    peer = llama.Llama(
        model,
        n_ctx=prompt + decode + 8,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=settings["flash"],
        verbose=False,
    )
    load = time.perf_counter() - start
    tokens = random.Random(0).choices(range(peer.n_vocab()), k=prompt + decode)
    peer.eval(tokens[:8])
    peer.reset()

    held = (llama.llama_token * prompt)(*tokens[:prompt])
    start = time.perf_counter()
    if os.path.exists(state):
        count = ctypes.byref(ctypes.c_size_t())
        llama.llama_state_load_file(peer.ctx, state.encode(), held, prompt, count)
        peer.n_tokens = prompt - 1
        peer.eval(tokens[prompt - 1 : prompt])
    else:
        peer.eval(tokens[:prompt])
    first = time.perf_counter() - start
    if state and not os.path.exists(state):
        llama.llama_state_save_file(peer.ctx, state.encode(), held, prompt)

    start = time.perf_counter()
    for token in tokens[prompt:]:
        peer.eval([token])
    return {
        "load_ms": 1000 * load,
        "first_token_ms": 1000 * first,
        "prefill_tokens_per_second": prompt / first,
        "decode_tokens_per_second": decode / (time.perf_counter() - start),
        "peak_memory_bytes": peak_memory() - before,
    }


def tokenize(llama: Any, model: str, texts: list[str]) -> list[list[int]]:
    peer = llama.Llama(model, vocab_only=True, verbose=False)
    return [peer.tokenize(text.encode()) for text in texts]


def logits(llama: Any, model: str, sequences: list[list[int]], files: list[str]) -> None:
    """Writes the float32 logits after each token of each sequence to that sequence's file."""
    longest = max(map(len, sequences))
    peer = llama.Llama(model, n_ctx=longest, n_threads_batch=1, logits_all=True, verbose=False)
    for tokens, file in zip(sequences, files, strict=True):
        peer.reset()
        peer.eval(tokens)
        peer.scores[: len(tokens)].tofile(file)


if __name__ == "__main__":
    name, given = json.load(sys.stdin)
    # The first module to need libstdc++ chooses it, and conda's sqlite3 needs the newer one.
    importlib.import_module("sqlite3")
    jobs: dict[str, Any] = {"speed": speed, "tokenize": tokenize, "logits": logits}
    print(json.dumps(jobs[name](importlib.import_module("llama_cpp"), **given)))
