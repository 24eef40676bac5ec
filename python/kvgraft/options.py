"""The keyword arguments of the API, and how they become the C++ structs."""

import json
import os
from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, TypedDict

from kvgraft import _native

StrPath = str | os.PathLike[str]
Message = Mapping[str, Any]
"""As OpenAI's API has it: `role` and `content`, and perhaps `tool_calls` or `tool_call_id`."""


class Settings(TypedDict, total=False):
    """The flags of every command. Those that the command reads from a variable do so here too."""

    budget: int | str
    threads: int
    context: int
    gpu_layers: int
    parallel: int
    device: Literal["cpu", "cuda", "opencl"]
    device_layers: int
    cache_type_k: Literal["f16", "q8_0"]
    cache_type_v: Literal["f16", "q8_0"]
    draft_model: str
    remote: str
    tenant: str
    by: str
    judge: str
    embedder: str
    reranker: str


class Generation(TypedDict, total=False):
    n: int
    """Most tokens to generate; 0 only captures the prompt, and -1 has no limit."""
    stop: list[str]
    ignore_eos: bool
    cache: bool
    """False reads and writes no state, and changes no logit."""
    logits: bool
    """Keep the logits behind each token, for `Completion.logits`."""
    temperature: float
    seed: int
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    logit_bias: dict[int, float]


class Chatting(Generation, total=False):
    tools: list[Mapping[str, Any]]
    schema: Mapping[str, Any]
    """A JSON schema that the reply must fit."""
    reason: bool


class Learning(TypedDict, total=False):
    solve: bool
    lazy: bool
    eager: bool
    samples: int
    token_budget: int
    reasoning: Literal["auto", "on", "off"]
    teacher: str
    teacher_model: str
    verify_with: str
    attach: StrPath
    confirmed: bool
    embed: bool


class Adding(TypedDict, total=False):
    lazy: bool
    eager: bool
    passage_tokens: int
    embed: bool
    prune: bool
    encoding: str


class Asking(TypedDict, total=False):
    via: Literal["auto", "graft", "paste", "bare"]
    effort: int
    n: int
    passages: int
    verify_with: str
    cache: bool
    history: list[Message]
    only_known: bool
    within: str
    today: date | str


class Reviewing(TypedDict, total=False):
    limit: int
    solve: bool
    id: str
    teacher: str
    teacher_model: str


def _native_messages(messages: list[Message]) -> list[Any]:
    return [fill(message, _native.Message()) for message in messages]


def _native_call(call: Mapping[str, Any]) -> Any:
    return _native.ToolCall(call["id"], call["function"]["name"], call["function"]["arguments"])


_CONVERSIONS: dict[str, Any] = {
    "model": os.fspath,
    "budget": lambda size: _native.parse_size(str(size)),
    "device": lambda name: _native.DeviceKind[name],
    "cache_type_k": lambda name: _native.CacheType[name],
    "cache_type_v": lambda name: _native.CacheType[name],
    "today": str,
    "tools": json.dumps,
    "schema": json.dumps,
    "messages": _native_messages,
    "history": _native_messages,
    "tool_calls": lambda calls: [_native_call(call) for call in calls],
}


def fill(values: Mapping[str, Any], *structs: Any) -> Any:
    """Sets each value on the struct that has a field of its name, and returns the first struct.

    None leaves a field as it is.
    """
    for name, value in values.items():
        if value is None:
            continue
        owner = next((struct for struct in structs if hasattr(struct, name)), None)
        if owner is None:
            raise TypeError(f"there is no option or field {name!r}")
        try:
            setattr(owner, name, _CONVERSIONS[name](value) if name in _CONVERSIONS else value)
        except (TypeError, KeyError, AttributeError) as error:
            raise TypeError(f"{name} cannot be {value!r:.100}") from error
    return structs[0]


def native_options(model: StrPath | None, store: StrPath | None, settings: Settings) -> Any:
    names = ("model", "store", "budget", "by", "judge", "embedder", "reranker")
    variables = {name: os.environ.get(f"KVGRAFT_{name.upper()}") or None for name in names}
    options = _native.Options()
    for values in (variables, {"model": model, "store": store, **settings}):
        fill(values, options, options.of_model, options.of_store)
    return options
