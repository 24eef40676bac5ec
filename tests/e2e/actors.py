"""Tiny models that say what a test wants them to."""

import itertools
import string
import sys

import gguf
import numpy as np
import pytest
from conftest import ROOT
from serving import Server

sys.path.append(str(ROOT / "tests" / "tools"))
import tiny_models

EOS = 2
KINDS = gguf.TokenType
OPTIONS = tiny_models.Options(seed=1, width=64, ffn=64, window=32, weight_type="q8_0", extras=False)


def write_model(path, template, words, build=tiny_models.llama):
    """A model with further `words`, each a text and a kind. `build` writes its tensors."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiny_models, "VOCAB", tiny_models.VOCAB + words)
        patch.setattr(tiny_models, "CHATML", template)
        model = tiny_models.Model(path, "llama", OPTIONS)
        build(model)
        model.save()
    return path


class Actor(Server):
    """Recites a script of tokens, given `recital`. Those in angle brackets are control tokens."""

    def __init__(self, folder, template, script=(), *flags, build=tiny_models.llama):
        words = [(word, KINDS.CONTROL if word[0] == "<" else KINDS.NORMAL) for word in script]
        model = write_model(folder / "actor.gguf", template, words, build)
        super().__init__(folder / "store", "-m", model, "-c", 4096, *flags)
        # The bias ranks the script's tokens in order, and the penalty retires each once it is said.
        first = len(tiny_models.VOCAB)
        order = [*range(first, first + len(script)), EOS]
        bias = {token: 99 - i for i, token in enumerate(order)}
        self.recital = {"logit_bias": bias, "presence_penalty": 100}


def chain(follows, vocabulary):
    """A `build` whose weights make each token in `follows` all but decide the next."""

    def build(model):
        embeddings = model.noise(vocabulary, model.width)
        head = np.zeros_like(embeddings)
        for token, successor in follows.items():
            head[successor] += embeddings[token]
        store, fixed = model.store, {"token_embd": 8 * embeddings, "output": head}
        model.store = lambda name, values: store(name, fixed.get(name, values))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tiny_models, "HEADS", 1)
            patch.setattr(tiny_models, "KV_HEADS", 1)
            model.start(1, kv_heads=1)
            model.norms("blk.0.", "attn_norm", "ffn_norm")
            model.attention("blk.0.", qk_gain=None)
            model.feed_forward("blk.0.")

    return build


def write_querier(path, sql):
    """A model whose weights make it write `sql` after each line end, as after "```sql"."""
    line_end = [text for text, _ in tiny_models.VOCAB].index("<0x0A>")
    first = len(tiny_models.VOCAB)
    build = chain({line_end: first, first: EOS}, first + 1)
    return write_model(path, tiny_models.CHATML, [(sql, KINDS.NORMAL)], build)


def write_agent(path, template, call, answer):
    """A model whose weights make it write `call`, or `answer` once a tool has returned a result.

    The template ends the prompt in one of two cues.
    """
    cues = "<|call|>", "<|answer|>"
    template += (
        "{% if add_generation_prompt %}{% if messages | selectattr('role', 'eq', 'tool') | list %}"
        "<|answer|>{% else %}<|call|>{% endif %}{% endif %}"
    )
    # Pairs of letters halve the length of an agent's prompt.
    pairs = map("".join, itertools.product(string.ascii_lowercase + "\u2581", repeat=2))
    words = [(cue, KINDS.CONTROL) for cue in cues]
    words += [(text, KINDS.NORMAL) for text in (call, answer, *pairs)]
    first = len(tiny_models.VOCAB)
    follows = {first: first + 2, first + 1: first + 3, first + 2: EOS, first + 3: EOS}
    return write_model(path, template, words, chain(follows, first + len(words)))
