"""`pull` on a local safetensors checkpoint."""

import hashlib
from pathlib import Path

import gguf
import numpy as np
import pytest
from checkpoints import (
    CONFIG,
    byte_level_tokenizer,
    checkpoint,
    random_weights,
    reference_logits,
    sentencepiece_tokenizer,
)

PROMPT = "A conversion is right if the model still computes what its authors' code computes."
SCALED = {"factor": 4.0, "original_max_position_embeddings": 128}


@pytest.fixture
def save(kvgraft, tmp_path):
    kvgraft.env["XDG_CACHE_HOME"] = str(tmp_path)

    def write(files, name="checkpoint"):
        (tmp_path / name).mkdir(exist_ok=True)
        for file, data in files.items():
            (tmp_path / name / file).write_bytes(data)
        return tmp_path / name

    return write


def converted(kvgraft, folder, *args):
    return Path(kvgraft.json("pull", folder, *args)["path"])


def error_against_reference(kvgraft, model, config, prompt, tokens):
    dump = kvgraft.store.parent / "logits"
    kvgraft("run", "-m", model, "-p", prompt, "-n", 1, "--no-cache", "--dump-logits", dump)
    expected = reference_logits(config, tokens)
    return np.linalg.norm(np.fromfile(dump, "f4") - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"tie_word_embeddings": False, "attention_bias": True},
        {"model_type": "smollm3", "num_hidden_layers": 4, "no_rope_layers": [1, 1, 1, 0]},
        {"rope_scaling": {"rope_type": "linear", "factor": 4.0}},
        {"rope_scaling": {"rope_type": "yarn"} | SCALED},
        {
            "rope_scaling": {"rope_type": "llama3", "low_freq_factor": 1, "high_freq_factor": 4}
            | SCALED
        },
    ],
    ids=["tied", "untied with biases", "smollm3", "linear", "yarn", "llama3"],
)
def test_the_model_computes_what_transformers_would(kvgraft, save, change):
    config, tokens = CONFIG | change, list(PROMPT.encode())
    model = f"{save(checkpoint(config))}:f32"
    assert error_against_reference(kvgraft, model, config, PROMPT, tokens) < 0.01


def test_sentencepiece_merges_keep_their_order(kvgraft, save):
    model = f"{save(checkpoint(tokenizer=sentencepiece_tokenizer()))}:f32"
    tokens = [256, 258, 259, 263, 258, 262, ord("!")]  # <s> ▁ a bc ▁ ab !
    assert error_against_reference(kvgraft, model, CONFIG, "abc ab!", tokens) < 0.01


@pytest.mark.parametrize(
    ("quant", "tolerance"),
    [("f16", 0), ("bf16", 0), ("q8_0", 0.001), ("q6_k", 0.005), ("Q4_K_M", 0.02), ("q4_0", 0.02)],
)
def test_each_type_holds_the_weights(kvgraft, save, quant, tolerance):
    model = gguf.GGUFReader(converted(kvgraft, save(checkpoint()), "--quant", quant))
    (tensor,) = (t for t in model.tensors if t.name == "blk.1.ffn_up.weight")
    assert quant.upper().startswith(tensor.tensor_type.name)
    expected = random_weights(CONFIG)["model.layers.1.mlp.up_proj.weight"]
    assert np.abs(gguf.dequantize(tensor.data, tensor.tensor_type) - expected).max() <= tolerance


def test_the_bytes_depend_on_the_weights_alone(kvgraft, save):
    """The recorded hash makes every machine that runs the tests agree on them."""
    rounded = {
        name: (np.arange(values.size) * 37 % 255 / 256 - 0.5).reshape(values.shape).astype("f4")
        for name, values in random_weights(CONFIG).items()
    }
    for dtype, shards in (("BF16", 1), ("F16", 3), ("F32", 2)):
        folder = save(checkpoint(weights=rounded, dtype=dtype, shards=shards), dtype)
        digest = hashlib.sha256(converted(kvgraft, folder).read_bytes()).hexdigest()
        assert digest[:16] == "2f480e19a1934c42"


def test_the_recommended_sampling_is_kept(kvgraft, save):
    advice = b'{"do_sample": true, "temperature": 0.5, "top_k": 20}'
    model = gguf.GGUFReader(
        converted(kvgraft, save(checkpoint() | {"generation_config.json": advice}))
    )
    kept = {name: field.contents() for name, field in model.fields.items() if "sampling" in name}
    assert kept == {"general.sampling.temp": 0.5, "general.sampling.top_k": 20}


def test_a_changed_checkpoint_is_converted_again(kvgraft, save):
    folder = save(checkpoint())
    before = converted(kvgraft, folder).read_bytes()
    assert kvgraft("pull", folder).stderr == ""
    save(checkpoint(weights={name: -values for name, values in random_weights(CONFIG).items()}))
    assert converted(kvgraft, folder).read_bytes() != before


def broken_checkpoints():
    weights, tokenizer = random_weights(CONFIG), byte_level_tokenizer()
    norm = weights["model.norm.weight"]
    pieces = sentencepiece_tokenizer()
    pieces["model"]["merges"].pop()
    whole = checkpoint()["model.safetensors"]
    return {
        "tokenizer faithfully": checkpoint(tokenizer=tokenizer | {"normalizer": {"type": "NFKC"}}),
        "not a BPE": checkpoint(tokenizer=tokenizer | {"model": {"type": "Unigram"}}),
        "SentencePiece": checkpoint(tokenizer=pieces),
        "longrope": checkpoint(CONFIG | {"rope_scaling": {"type": "longrope"}}),
        "without RoPE": checkpoint(CONFIG | {"model_type": "smollm3", "no_rope_layers": [0, 1]}),
        "already quantised": checkpoint(CONFIG | {"quantization_config": {}}),
        "valid hidden_size": checkpoint(CONFIG | {"hidden_size": "wide"}, weights=weights),
        "has the shape": checkpoint(CONFIG | {"intermediate_size": 64}, weights=weights),
        "lacks": checkpoint(CONFIG | {"tie_word_embeddings": False}, weights=weights),
        "q_norm": checkpoint(weights=weights | {"model.layers.0.q_norm.weight": norm}),
        "NaN": checkpoint(weights=weights | {"model.norm.weight": norm * np.nan}),
        "cut short": checkpoint() | {"model.safetensors": whole[:-1]},
        "git lfs": checkpoint() | {"model.safetensors": b"version https://git-lfs\n"},
        "not valid JSON": checkpoint() | {"tokenizer.json": b"{"},
    }


def test_what_cannot_be_converted_is_refused(kvgraft, save, tmp_path):
    for cause, files in broken_checkpoints().items():
        assert cause in kvgraft("pull", save(files), status=2).stderr.splitlines()[-1]
    assert "q4_k_m" in kvgraft("pull", save(checkpoint()), "--quant", "q9", status=2).stderr
    assert not list(tmp_path.rglob("*.gguf*"))
