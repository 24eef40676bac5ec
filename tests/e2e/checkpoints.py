"""Tiny random Llama checkpoints as transformers saves them, and their logits by its formulas."""

import json
import struct

import numpy as np

CONFIG = {
    "model_type": "llama",
    "vocab_size": 272,
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000.0,
    "tie_word_embeddings": True,
}


def byte_characters():
    """GPT-2's printable stand-ins for the 256 bytes."""
    plain = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in plain]
    return [chr(byte if byte in plain else 256 + others.index(byte)) for byte in range(256)]


def byte_level_tokenizer():
    """Each byte is the token of that number."""
    return {
        "added_tokens": [{"id": 257, "content": "<end>", "special": True}],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
        "model": {
            "type": "BPE",
            "vocab": {text: i for i, text in enumerate([*byte_characters(), "zz"])},
            "merges": [["z", "z"]],
        },
    }


def sentencepiece_tokenizer():
    pieces = [*(f"<0x{byte:02X}>" for byte in range(256)), "<s>", "<end>"]
    pieces += ["▁", "a", "b", "c", "ab", "bc"]
    spaces = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    return {
        "added_tokens": [{"id": i, "content": pieces[i], "special": True} for i in (256, 257)],
        "normalizer": {
            "type": "Sequence",
            "normalizers": [{"type": "Prepend", "prepend": "▁"}, spaces],
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
        },
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": {text: i for i, text in enumerate(pieces)},
            "merges": ["b c", "a b"],
        },
    }


def random_weights(config):
    """Values that every float type holds exactly."""
    width, ffn, head = config["hidden_size"], config["intermediate_size"], config["head_dim"]
    queries, keys = config["num_attention_heads"] * head, config["num_key_value_heads"] * head
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], width)}
    shapes["model.norm.weight"] = (width,)
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    for layer in range(config["num_hidden_layers"]):
        for name, shape in {
            "input_layernorm": (width,),
            "post_attention_layernorm": (width,),
            "self_attn.q_proj": (queries, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, queries),
            "mlp.gate_proj": (ffn, width),
            "mlp.up_proj": (ffn, width),
            "mlp.down_proj": (width, ffn),
        }.items():
            shapes[f"model.layers.{layer}.{name}.weight"] = shape
            if config.get("attention_bias") and "self_attn" in name:
                shapes[f"model.layers.{layer}.{name}.bias"] = shape[:1]
    rng = np.random.default_rng(0)
    return {
        name: (rng.integers(-127, 128, shape) / (1024 if len(shape) == 2 else 64)).astype("f4")
        for name, shape in shapes.items()
    }


def safetensors(tensors, dtype):
    header, data = {}, b""
    for name, values in tensors.items():
        raw = {
            "F32": values,
            "F16": values.astype("f2"),
            "BF16": (values.view("u4") >> 16).astype("u2"),
        }[dtype].tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def checkpoint(config=CONFIG, *, weights=None, tokenizer=None, dtype="BF16", shards=1):
    """The files of a checkpoint, by name."""
    weights = weights or random_weights(config)
    documents = {
        "config.json": config,
        "tokenizer.json": tokenizer or byte_level_tokenizer(),
        "tokenizer_config.json": {"eos_token": "<end>", "chat_template": "{{ messages }}"},
    }
    names = [f"model-{i}.safetensors" for i in range(shards)]
    if shards == 1:
        names = ["model.safetensors"]
    places = {tensor: names[i % shards] for i, tensor in enumerate(weights)}
    if shards > 1:
        documents["model.safetensors.index.json"] = {"weight_map": places}
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    for name in names:
        files[name] = safetensors({k: v for k, v in weights.items() if places[k] == name}, dtype)
    return files


def frequencies(config):
    """RoPE's angle per position for each pair, and the factor on its sines and cosines."""
    head, base = config["head_dim"], config["rope_theta"]
    plain = base ** -(np.arange(0, head, 2) / head)
    rope = config.get("rope_scaling")
    if rope is None:
        return plain, 1
    factor, original = rope["factor"], rope.get("original_max_position_embeddings")
    if rope["rope_type"] == "linear":
        return plain / factor, 1
    if rope["rope_type"] == "llama3":
        low, high = rope["low_freq_factor"], rope["high_freq_factor"]
        kept = np.clip((original * plain / (2 * np.pi) - low) / (high - low), 0, 1)
        return plain * (kept + (1 - kept) / factor), 1
    low, high = (head * np.log(original / (n * 2 * np.pi)) / (2 * np.log(base)) for n in (32, 1))
    low, high = max(np.floor(low), 0), min(np.ceil(high), head - 1)
    kept = 1 - np.clip((np.arange(head // 2) - low) / (high - low), 0, 1)
    return plain * (kept + (1 - kept) / factor), 1 + 0.1 * np.log(factor)


def reference_logits(config, tokens):
    """The logits after the last token, in double precision."""
    weights, size, count = random_weights(config), config["head_dim"], len(tokens)
    angles, gain = frequencies(config)
    angles = np.tile(np.outer(np.arange(count), angles), 2)

    def norm(x, name):
        scale = np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
        return x / scale * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def heads(x, name):
        split = linear(x, name).reshape(count, -1, size).swapaxes(0, 1)
        return split.repeat(config["num_attention_heads"] // len(split), axis=0)

    def rotate(x):
        first, second = np.split(x, 2, axis=-1)
        return gain * (x * np.cos(angles) + np.concatenate([-second, first], -1) * np.sin(angles))

    x = weights["model.embed_tokens.weight"][tokens].astype("f8")
    for i, rotated in enumerate(config.get("no_rope_layers", [1] * config["num_hidden_layers"])):
        layer = f"model.layers.{i}"
        normed = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(normed, f"{layer}.self_attn.{name}_proj") for name in "qkv")
        q, k = (rotate(q), rotate(k)) if rotated else (q, k)
        scores = np.tril(np.exp(q @ k.swapaxes(1, 2) / np.sqrt(size)))
        mixed = (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(count, -1)
        x = x + linear(mixed, f"{layer}.self_attn.o_proj")
        normed = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (linear(normed, f"{layer}.mlp.{name}_proj") for name in ("gate", "up"))
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
    output = weights.get("lm_head.weight", weights["model.embed_tokens.weight"])
    return output @ norm(x, "model.norm")[-1]
