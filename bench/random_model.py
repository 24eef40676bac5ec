"""Models of random weights that all have one type. Speed does not depend on what they say."""

import ctypes
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np

WIDTH, HIDDEN, LAYERS, HEADS, KV_HEADS, VOCABULARY = 2048, 8192, 6, 16, 4, 4096
STATE_BYTES_PER_TOKEN = LAYERS * 4 * KV_HEADS * WIDTH // HEADS


def random_blocks(name: str) -> tuple[int, int, Any]:
    """A type's number, the weights in its block, and blocks that ggml decodes to modest weights."""
    ggml = ctypes.CDLL(f"{sys.prefix}/lib/libggml-base.so")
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


def write(path: Path, name: str) -> None:
    number, block_size, blocks = random_blocks(name)
    random = np.random.default_rng(1)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens + [f"t{i}" for i in range(len(tokens), VOCABULARY)])
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * (VOCABULARY - len(tokens)))

    def matrix(tensor: str, rows: int, columns: int) -> None:
        data = blocks.take(random.integers(len(blocks), size=rows * columns // block_size), axis=0)
        kind: Any = number  # The package's list of types is older than ggml's.
        writer.add_tensor(f"{tensor}.weight", data, (rows, columns), kind)

    matrix("token_embd", VOCABULARY, WIDTH)
    writer.add_tensor("output_norm.weight", np.ones(WIDTH, np.float32))
    for layer in range(LAYERS):
        for norm in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{norm}.weight", np.ones(WIDTH, np.float32))
        for part, rows, columns in [
            *((part, WIDTH, WIDTH) for part in ("attn_q", "attn_output")),
            *((part, WIDTH // HEADS * KV_HEADS, WIDTH) for part in ("attn_k", "attn_v")),
            *((part, HIDDEN, WIDTH) for part in ("ffn_gate", "ffn_up")),
            ("ffn_down", WIDTH, HIDDEN),
        ]:
            matrix(f"blk.{layer}.{part}", rows, columns)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
