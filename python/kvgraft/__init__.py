"""Exact KV-cache grafting for local language models, and a library of what was verified."""

import importlib.util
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
if (_pandoc := importlib.util.find_spec("pypandoc")) and _pandoc.origin:
    os.environ.setdefault("KVGRAFT_PANDOC", f"{os.path.dirname(_pandoc.origin)}/files/pandoc")
