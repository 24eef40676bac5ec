"""Embedders and cross-encoders, against Hugging Face's tokenizers and BERT's formulas."""

import hashlib
import json
import math
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checkpoints import safetensors
from conftest import ROOT, tiny_model
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WIDTH, FFN, HEADS, LAYERS, POSITIONS = 16, 24, 2, 2, 200
TEXTS = [
    "How many jars are in 7 crates of 12?",
    "  Café\u0301s   in\tZÜRICH\u00a0cost $3.50—isn't that naïve?\n\u200b\x07",
    "渡轮几点出发？フェリーは何時 페리는 몇 시 เรือออกกี่โมง",  # noqa: RUF001
    "Паром уходит в 9:30. متى تغادر؟ फ़ेरी कब ﬁnal ① ½ İSTANBUL",
    "emoji 🦀🦀 \U00013000\U00013001 and " + "x" * 120,
    "",
    "Graft the longest stored prefix, compute the rest, and capture what is new. " * 9,
]


def encode(model, inputs, **env):
    result = subprocess.run(
        [ROOT / "build/tests/encode", model],
        input="".join(json.dumps(item) + "\n" for item in inputs),
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


class Checkpoint:
    """A random BERT model with a real tokenizer, and its results in double precision."""

    def __init__(self, folder, tokenizer, model_type="bert", *, cross=False):
        self.folder, self.roberta = folder, model_type != "bert"
        text = Path(hf_hub_download(tokenizer, "tokenizer.json")).read_text()
        self.tokenizer = Tokenizer.from_str(text)
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(POSITIONS - 2 * self.roberta)
        vocabulary, segments = self.tokenizer.get_vocab_size(), 1 if self.roberta else 2
        shapes = {"embeddings.LayerNorm": (WIDTH,)}
        for p in (f"encoder.layer.{i}." for i in range(LAYERS)):
            for name in ("self.query", "self.key", "self.value", "output.dense"):
                shapes[f"{p}attention.{name}"] = (WIDTH, WIDTH)
            shapes |= {p + "intermediate.dense": (FFN, WIDTH), p + "output.dense": (WIDTH, FFN)}
            shapes |= {p + "attention.output.LayerNorm": (WIDTH,), p + "output.LayerNorm": (WIDTH,)}
        self.head = ["classifier.dense", "classifier.out_proj"]
        if not self.roberta:
            self.head = ["pooler.dense", "classifier"]
        if cross:
            shapes |= {self.head[0]: (WIDTH, WIDTH), self.head[1]: (1, WIDTH)}
        rng, self.weights = np.random.default_rng(0), {}
        for name, shape in shapes.items():
            self.weights[f"{name}.weight"] = rng.normal(len(shape) == 1, 0.3, shape).astype("f4")
            self.weights[f"{name}.bias"] = rng.normal(0, 0.1, shape[0]).astype("f4")
        for name, rows in {
            "word": vocabulary,
            "position": POSITIONS,
            "token_type": segments,
        }.items():
            self.weights[f"embeddings.{name}_embeddings.weight"] = rng.normal(
                size=(rows, WIDTH)
            ).astype("f4")

        prefix = ("roberta." if self.roberta else "bert.") if cross else ""
        saved = {("" if "classifier" in k else prefix) + k: v for k, v in self.weights.items()}
        (folder / "model.safetensors").write_bytes(safetensors(saved, "F32"))
        (folder / "tokenizer.json").write_text(text)
        config = {"model_type": model_type, "vocab_size": vocabulary, "hidden_size": WIDTH}
        config |= {"intermediate_size": FFN, "num_attention_heads": HEADS}
        config |= {"num_hidden_layers": LAYERS, "max_position_embeddings": POSITIONS}
        config |= {"type_vocab_size": segments, "id2label": {"0": "LABEL_0"}}
        config |= {"architectures": ["BertForSequenceClassification" if cross else "BertModel"]}
        self.write("config.json", config)

    def write(self, name, document):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(json.dumps(document))

    def linear(self, x, name):
        return x @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, x, name):
        x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return x * self.weights[f"{name}.LayerNorm.weight"] + self.weights[f"{name}.LayerNorm.bias"]

    def states(self, *texts):
        tokens = self.tokenizer.encode(*texts)
        positions = np.arange(len(tokens.ids)) + 2 * self.roberta
        rows = {"word": tokens.ids, "position": positions, "token_type": tokens.type_ids}
        x = sum(self.weights[f"embeddings.{k}_embeddings.weight"][v] for k, v in rows.items())
        x = self.norm(x.astype("f8"), "embeddings")
        for p in (f"encoder.layer.{i}." for i in range(LAYERS)):
            q, k, v = (
                self.linear(x, f"{p}attention.self.{name}")
                .reshape(len(x), HEADS, -1)
                .swapaxes(0, 1)
                for name in ("query", "key", "value")
            )
            scores = np.exp(q @ k.swapaxes(1, 2) / math.sqrt(WIDTH / HEADS))
            mixed = (scores / scores.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(x.shape)
            x = self.norm(
                x + self.linear(mixed, p + "attention.output.dense"), p + "attention.output"
            )
            up = self.linear(x, p + "intermediate.dense")
            up *= (1 + np.vectorize(math.erf)(up / math.sqrt(2))) / 2
            x = self.norm(x + self.linear(up, p + "output.dense"), p + "output")
        return x

    def score(self, query, passage):
        pooled = np.tanh(self.linear(self.states(query, passage)[0], self.head[0]))
        return self.linear(pooled, self.head[1])[0]


@pytest.fixture
def convert(kvgraft, tmp_path):
    kvgraft.env["XDG_CACHE_HOME"] = str(tmp_path / "cache")
    return lambda: kvgraft.json("pull", tmp_path, "--quant", "f32")["path"]


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize("tokenizer", [MINILM, MULTILINGUAL])
def test_an_embedder_computes_what_transformers_would(convert, tmp_path, tokenizer):
    reference = Checkpoint(tmp_path, tokenizer)
    for text, result in zip(TEXTS, encode(convert(), TEXTS), strict=True):
        assert result["vector"] == pytest.approx(unit(reference.states(text).mean(0)), abs=1e-3)
        # The spans ascend, and leave out nothing that a reader would call a letter or a digit.
        assert result["spans"] == sorted(result["spans"])
        covered = b"".join(text.encode()[slice(*span)] for span in result["spans"]).decode()
        assert set(filter(str.isalnum, text)) <= set(covered)


def test_the_pooling_the_prefix_and_the_length_follow_the_checkpoint(kvgraft, convert, tmp_path):
    reference = Checkpoint(tmp_path, MINILM)
    reference.write("1_Pooling/config.json", {"pooling_mode_cls_token": True})
    reference.write("config_sentence_transformers.json", {"prompts": {"query": "Find this: "}})
    reference.write("sentence_bert_config.json", {"max_seq_length": 40})
    reference.tokenizer.enable_truncation(40)
    for text, result in zip(TEXTS, encode(convert(), TEXTS), strict=True):
        expected = unit(reference.states("Find this: " + text)[0])
        assert result["vector"] == pytest.approx(expected, abs=1e-3)
    reference.write("modules.json", [{"type": "sentence_transformers.models.Dense"}])
    assert "Dense" in kvgraft("pull", tmp_path, status=2).stderr


@pytest.mark.parametrize(("tokenizer", "kind"), [(MINILM, "bert"), (MULTILINGUAL, "xlm-roberta")])
def test_a_cross_encoder_computes_what_transformers_would(convert, tmp_path, tokenizer, kind):
    reference = Checkpoint(tmp_path, tokenizer, kind, cross=True)
    pairs = [[TEXTS[0], text] for text in TEXTS if text] + [[TEXTS[0], TEXTS[-1] * 2]]
    for pair, result in zip(pairs, encode(convert(), pairs), strict=True):
        assert result["score"] == pytest.approx(reference.score(*pair), abs=2e-3)


def test_the_real_cross_encoder_gives_the_scores_of_its_model_card(kvgraft):
    model = kvgraft.json("pull", "cross-encoder/ms-marco-MiniLM-L6-v2")["path"]
    passages = [
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
        "kilometers.",
        "Berlin is well known for its museums.",
    ]
    results = encode(model, [["How many people live in Berlin?", text] for text in passages])
    assert [result["score"] for result in results] == pytest.approx([8.607, -4.320], abs=0.1)


def test_golden_hash_on_each_instruction_set(kvgraft):
    refusal = kvgraft("run", "-p", "a", env={"KVGRAFT_ISA": "mmx"}, status=2).stderr
    for isa in refusal.split("choose one of: ")[1].strip().split(", "):
        embedded = encode(tiny_model("embedder"), TEXTS, KVGRAFT_ISA=isa)
        scored = encode(tiny_model("reranker"), [TEXTS[:2]], KVGRAFT_ISA=isa)
        numbers = [x for result in embedded for x in result["vector"]] + [scored[0]["score"]]
        assert (
            hashlib.sha256(np.array(numbers, "f4").tobytes()).hexdigest()[:16] == "b13ae4842e781ea8"
        ), isa
