"""Verified solutions and documents, and the answers that come from them."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, Unpack

from kvgraft import _native
from kvgraft.calls import Stream, call
from kvgraft.options import (
    Adding,
    Asking,
    Learning,
    Reviewing,
    Settings,
    StrPath,
    fill,
    native_options,
)
from kvgraft.results import (
    Added,
    Answer,
    Change,
    Entry,
    Evaluation,
    Feedback,
    Hit,
    Learned,
    ReviewItem,
)
from kvgraft.runtime import Runtime


class Knowledge:
    """Safe beside other threads and processes. A model is loaded only when a call needs one."""

    def __init__(
        self,
        model: StrPath | Runtime | None = None,
        store: StrPath | None = None,
        **settings: Unpack[Settings],
    ) -> None:
        """Given a `Runtime`, it shares that one's model, store and settings."""
        if not isinstance(model, Runtime):
            self._native = _native.Knowledge(native_options(model, store, settings))
        elif store is None and not settings:
            self._native = _native.Knowledge(model._options, model._native)
        else:
            raise TypeError("a Runtime brings its own store and settings")

    def learn(
        self,
        question: str,
        *,
        answer: str | float | None = None,
        program: str | None = None,
        sql: str | None = None,
        test: str | None = None,
        entry_point: str | None = None,
        id: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
        **options: Unpack[Learning],
    ) -> Learned:
        """Solves, verifies and deposits one task. A deposit is durable when this returns."""
        checks = {"answer": answer, "test": test, "entry_point": entry_point}
        code = {"program": program, "sql": sql, "arguments": arguments, "parameters": parameters}
        task = json.dumps({"id": id, "question": question, **code, **checks}, default=str)
        choices = fill(options, _native.LearnOptions())
        return Learned.of(json.loads(call(lambda stop: self._native.learn(task, choices, stop))))

    def add(self, *paths: StrPath, **options: Unpack[Adding]) -> list[Added]:
        """Adds files and folders, with a result for each file."""
        choices = fill(options, _native.AddOptions())
        results = call(lambda cancel: self._native.add(paths, choices, cancel))
        return [Added.of(result) for result in json.loads(results)]

    def ask(self, question: str, **options: Unpack[Asking]) -> Answer:
        return self.stream_ask(question, **options).result()

    def stream_ask(self, question: str, **options: Unpack[Asking]) -> Stream[Answer]:
        choices = fill(options, _native.AskOptions())
        return Stream(
            lambda *hooks: Answer.of(json.loads(self._native.ask(question, choices, *hooks)))
        )

    def call(
        self,
        id: str,
        arguments: Mapping[str, Any] | None = None,
        /,
        *,
        today: date | str = "",
        **named: Any,
    ) -> Answer:
        """Runs a deposit on these values, with no search and no model."""
        values = json.dumps({**(arguments or {}), **named}, default=str)
        return Answer.of(
            json.loads(call(lambda stop: self._native.call(id, values, str(today), stop)))
        )

    def eval(self, tasks: Iterable[Mapping[str, Any]], today: date | str = "") -> Evaluation:
        """Compares with each task's `answer`. One that has none must be declined."""
        records = [json.dumps(task, default=str) for task in tasks]
        return Evaluation.of(
            json.loads(call(lambda stop: self._native.eval(records, str(today), stop)))
        )

    def search(self, query: str, k: int = 5, within: str = "") -> list[Hit]:
        """The best passages and deposits. No language model loads."""
        hits = call(lambda cancel: self._native.search(query, k, within, cancel))
        return [Hit.of(hit) for hit in json.loads(hits)]

    def confirm(
        self,
        question: str = "",
        answer: str = "",
        as_id: str = "",
        *,
        id: str = "",
        program: str = "",
    ) -> Feedback:
        """Vouches for the last answer or for the one with this `id`; or in its place for `answer`,
        for `program`, or that the question is a wording of `as_id`."""
        given = {"answer": answer, "program": program, "as_id": as_id, "id": id}
        choices = fill(given, _native.ConfirmOptions())
        return Feedback.of(
            json.loads(call(lambda stop: self._native.confirm(question, choices, stop)))
        )

    def reject(self, question: str = "", as_id: str = "", *, id: str = "") -> Feedback:
        """Never again routes the question to the deposit that answered it, or to `as_id`. An `id`
        names an answer, or an item of `review` to dismiss."""
        done = call(lambda cancel: self._native.reject(question, as_id, id, cancel))
        return Feedback.of(json.loads(done))

    def review(self, **options: Unpack[Reviewing]) -> list[ReviewItem]:
        """What waits for a person, the most asked first."""
        choices = fill(options, _native.ReviewOptions())
        items = call(lambda cancel: self._native.review(choices, cancel))
        return [ReviewItem.of(item) for item in json.loads(items)]

    def history(self, id: str = "", offset: int = 0, limit: int = 1000) -> list[Change]:
        """The changes to one entry or to all, newest first."""
        return [Change.of(change) for change in json.loads(self._native.history(id, offset, limit))]

    def undo(self, change: str) -> Change:
        """Takes a change back by a further one, which it returns."""
        return Change.of(json.loads(self._native.undo(change)))

    def entries(self) -> list[Entry]:
        return [Entry.of(entry) for entry in json.loads(self._native.entries())]

    def remove(self, id: str) -> Entry:
        """Removes the entry with this id or path, with its text and state."""
        return Entry.of(json.loads(self._native.remove(id)))
