"""Exact KV-cache grafting for local language models, and a library of what was verified."""

import os
import sys

from kvgraft import _native
from kvgraft.calls import Stream
from kvgraft.knowledge import Knowledge
from kvgraft.results import (
    Added,
    Answer,
    Change,
    ChatReply,
    Completion,
    Entry,
    Error,
    Evaluation,
    Feedback,
    Hit,
    Learned,
    ReviewItem,
    Source,
)
from kvgraft.runtime import Runtime

__all__ = [
    "Added",
    "Answer",
    "Change",
    "ChatReply",
    "Completion",
    "Entry",
    "Error",
    "Evaluation",
    "Feedback",
    "Hit",
    "Knowledge",
    "Learned",
    "ReviewItem",
    "Runtime",
    "Source",
    "Stream",
]
__version__: str = _native.version()

# The sandbox runs this interpreter.
os.environ.setdefault("KVGRAFT_PYTHON", sys.executable)
