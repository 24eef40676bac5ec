"""What calls return: the fields of the command's JSON, as attributes."""

from types import SimpleNamespace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray


class Error(Exception):
    """Any failure of kvgraft. `kind` is `invalid_input`, `not_found`, `context_overflow`,
    `corrupt`, `io`, `unavailable`, `busy` or `cancelled`."""

    def __init__(self, message: str, kind: str = "invalid_input") -> None:
        super().__init__(message)
        self.kind = kind


class Result(SimpleNamespace):
    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        def nested(name: str, value: Any) -> Any:
            if name not in _NESTED or value is None:
                return value
            read = _NESTED[name].of
            return [read(item) for item in value] if isinstance(value, list) else read(value)

        return cls(**{name: nested(name, value) for name, value in fields.items()})


class Usage(Result):
    prompt_tokens: int
    grafted_tokens: int
    computed_tokens: int
    decoded_tokens: int
    drafted_tokens: int


class Timings(Result):
    load_ms: float
    restore_ms: float
    prefill_ms: float
    first_token_ms: float
    decode_ms: float


class Completion(Result):
    text: str
    tokens: list[int]
    finish: Literal["end_of_text", "stop_string", "length", "cancelled"]
    exactness: Literal["portable", "pinned"] | None
    device: str | None
    device_layers: int
    logits_sha256: str | None
    usage: Usage
    timings: Timings
    diverged_at: int | None = None
    logits: NDArray[np.float32] | None = None
    """A row for each of `tokens`, if the call had `logits=True`."""


class ToolCall(Result):
    id: str
    name: str
    arguments: str
    """A JSON object, as text."""


class ChatReply(Completion):
    reasoning: str
    tool_calls: list[ToolCall]

    @property
    def message(self) -> dict[str, Any]:
        """This reply, ready to be appended to the conversation."""
        calls = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in self.tool_calls
        ]
        return {
            "role": "assistant",
            "content": self.text,
            "reasoning_content": self.reasoning,
            "tool_calls": calls,
        }


class Attested(Result):
    attested_by: Literal["person", "check", "teacher", "agent", "import"] | None = None
    by: str | None = None


class Source(Attested):
    id: str
    name: str
    text: str
    location: str | None = None
    quote: str | None = None
    caution: str | None = None


class Hit(Source):
    score: float


class Answer(Completion):
    id: str | None
    answer: str | None
    basis: Literal["recalled", "rebound", "adapted", "document", "model", "none"]
    verified: bool
    checked_by: Literal["answer", "test", "command", "person"] | None
    caution: str | None
    needs_a_question: bool
    source: Source | None
    quote: str | None
    sources: list[Source]
    nearest: Source | None
    restated: str | None
    arguments: dict[str, Any] | None
    missing: list[str] | None
    tests: str | None
    columns: list[str] | None
    rows: list[list[int | float | str | None]] | None
    notes: list[str] | None
    explanation: list[str]
    reasoning: str | None


class Attempt(Result):
    answer: str | None
    program: str | None
    failure: str | None


class Learned(Attested):
    id: str
    status: Literal["deposited", "known", "rejected", "unsolved", "unverifiable"]
    usage: Usage
    entry: str | None = None
    rung: str | None = None
    reason: str | None = None
    template: str | None = None
    arguments: dict[str, Any] | None = None
    answer: str | None = None
    doubts: list[str] | None = None
    attempt: Attempt | None = None
    proposal: str | None = None
    teacher_failed: bool = False
    notes: list[str] | None = None


class Mistake(Result):
    question: str
    expected: str | None
    answer: str | None
    source: Source | None
    restated: str | None
    explanation: list[str]


class Evaluation(Result):
    right: int
    wrong: int
    declined: int
    wrong_answers: list[Mistake]
    missed: list[Mistake]


class Added(Result):
    id: str | None
    name: str
    status: Literal["added", "updated", "unchanged", "skipped", "removed"]
    passages: int
    usage: Usage
    reason: str | None = None
    encoding: str | None = None
    notes: list[str] | None = None


class Feedback(Result):
    id: str
    effect: str


class ReviewItem(Attested):
    id: str
    why: Literal["unanswered", "guessed", "proposed", "conflict"]
    question: str
    answer: str | None
    asked: int
    like: list[str]
    code: str | None
    entry: str | None
    note: str | None
    needs_a_question: bool


class Change(Result):
    change: str
    entry: str
    action: str
    by: str | None
    at: str
    question: str | None
    before: str | None
    after: str | None
    code_before: str | None
    code_after: str | None
    can_undo: bool


class Entry(Attested):
    id: str
    kind: Literal["solution", "document"]
    title: str
    updated_ms: int
    uses: int


_NESTED: dict[str, type[Result]] = {
    "usage": Usage,
    "timings": Timings,
    "counters": Result,
    "source": Source,
    "sources": Source,
    "nearest": Source,
    "tool_calls": ToolCall,
    "wrong_answers": Mistake,
    "missed": Mistake,
}
