"""A loaded model in front of a store of its state."""

import json
from collections.abc import Sequence
from typing import Any, TypeVar, Unpack

from kvgraft import _native
from kvgraft.calls import Stream, call
from kvgraft.options import Chatting, Generation, Message, Settings, StrPath, fill, native_options
from kvgraft.results import ChatReply, Completion

Reply = TypeVar("Reply", bound=Completion)
RUN_TOKENS = 128


def _read(kind: type[Reply], generated: Any) -> Reply:
    reply = kind.of(json.loads(generated.json))
    if generated.logits.size:
        reply.logits = generated.logits.reshape(len(reply.tokens), -1)
    return reply


class Runtime:
    """Any number of threads may call it. Each gets the logits that it would get alone and cold."""

    def __init__(
        self,
        model: StrPath | None = None,
        store: StrPath | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        """Loads a GGUF file or a model of the hub, which is pulled first if need be."""
        self._options = native_options(model, store, settings)
        self._native = call(lambda cancel: _native.Runtime.load(self._options, cancel))

    def run(self, prompt: str, **options: Unpack[Generation]) -> Completion:
        """Continues raw text, as `kvgraft run` does."""
        return self.stream_run(prompt, **options).result()

    def stream_run(self, prompt: str, **options: Unpack[Generation]) -> Stream[Completion]:
        request = _native.Request()
        fill({"n": RUN_TOKENS, **options}, request, request.sampling)
        return Stream(lambda *hooks: _read(Completion, self._native.run(prompt, request, *hooks)))

    def chat(self, messages: Sequence[Message], **options: Unpack[Chatting]) -> ChatReply:
        """Replies to a conversation, in the model's own template."""
        return self.stream_chat(messages, **options).result()

    def stream_chat(
        self, messages: Sequence[Message], **options: Unpack[Chatting]
    ) -> Stream[ChatReply]:
        turn, request = _native.ChatRequest(), _native.Request()
        fill({"messages": messages, **options}, turn, turn.conversation, request, request.sampling)
        return Stream(lambda *hooks: _read(ChatReply, self._native.chat(turn, request, *hooks)))

    def tokenize(self, text: str) -> list[int]:
        """Plain text as tokens, with no control token."""
        tokens: list[int] = self._native.tokenize(text)
        return tokens
