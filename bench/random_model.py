"""Models of random weights. Speed does not depend on what they say."""

import ctypes
import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np

GGML = Path(__file__).resolve().parents[1] / ".env/lib/libggml-base.so"


class Shape(NamedTuple):
    width: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    vocabulary: int
    experts: int = 0  # With any, the model is a Qwen3 mixture that uses 8 of them.


HEAD = 128
SMALL = Shape(2048, 8192, 6, 16, 4, 4096)
STATE_BYTES_PER_TOKEN = SMALL.layers * 4 * SMALL.kv_heads * HEAD


@cache
def random_blocks(name: str) -> tuple[int, int, Any]:
    """A type's number, the weights in its block, and blocks that ggml decodes to modest weights."""
    ggml = ctypes.CDLL(str(GGML))
    ggml.ggml_type_name.restype = ctypes.c_char_p
    number = next(i for i in range(40) if ggml.ggml_type_name(i) == name.encode())
    count, size = 1 << 16, ggml.ggml_blck_size(number)
    blocks = np.random.default_rng(0).integers(
        -128, 128, (count, ggml.ggml_type_size(number)), "i1"
    )
    weights = np.empty((count, size), np.float32)
    ggml[f"dequantize_row_{name}"](blocks.ctypes, weights.ctypes, ctypes.c_int64(weights.size))
    largest = abs(weights).max(axis=1)
    return number, size, blocks[(largest > 0.01) & (largest < 0.2)]


@cache
def random_matrix(name: str, rows: int, columns: int) -> Any:
    _, block_size, blocks = random_blocks(name)
    choices = np.random.default_rng(rows).integers(len(blocks), size=rows * columns // block_size)
    return blocks.take(choices, axis=0)


def write(path: Path, name: str, shape: Shape = SMALL, finer: str | None = None) -> None:
    """All matrices have the type `name`. As in Q4_K_M, `finer` replaces it in the output, and in
    the values and the last matrix of every second layer."""
    width, hidden, vocabulary = shape.width, shape.hidden, shape.vocabulary
    writer = gguf.GGUFWriter(path, "qwen3moe" if shape.experts else "llama")
    writer.add_context_length(16384)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(shape.layers)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_layer_norm_rms_eps(1e-5)
    if shape.experts:
        writer.add_expert_count(shape.experts)
        writer.add_expert_used_count(8)
        writer.add_expert_feed_forward_length(hidden)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"t{i}" for i in range(len(tokens), vocabulary)])
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (vocabulary - len(tokens)))

    def matrix(tensor: str, rows: int, columns: int, kind: str = name) -> None:
        number: Any = random_blocks(kind)[0]  # The package's list of types is older than ggml's.
        stack = [shape.experts] if shape.experts and ".ffn" in tensor else []
        data = random_matrix(kind, math.prod(stack) * rows, columns)
        suffix = "_exps.weight" if stack else ".weight"
        writer.add_tensor(tensor + suffix, data, (*stack, rows, columns), number)

    matrix("token_embd", vocabulary, width)
    if finer:
        matrix("output", vocabulary, width, finer)
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    for layer in range(shape.layers):
        mixed = finer if finer and layer % 2 else name
        for norm in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{norm}.weight", np.ones(width, np.float32))
        if shape.experts:
            router = np.random.default_rng(layer).normal(0, 0.02, (shape.experts, width))
            writer.add_tensor(f"blk.{layer}.ffn_gate_inp.weight", router.astype(np.float32))
            for norm in ("attn_q_norm", "attn_k_norm"):
                writer.add_tensor(f"blk.{layer}.{norm}.weight", np.ones(HEAD, np.float32))
        for part, rows, columns, kind in [
            ("attn_q", shape.heads * HEAD, width, name),
            ("attn_output", width, shape.heads * HEAD, name),
            ("attn_k", shape.kv_heads * HEAD, width, name),
            ("attn_v", shape.kv_heads * HEAD, width, mixed),
            *((part, hidden, width, name) for part in ("ffn_gate", "ffn_up")),
            ("ffn_down", width, hidden, mixed),
        ]:
            matrix(f"blk.{layer}.{part}", rows, columns, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
