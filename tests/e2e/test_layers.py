"""Dependencies point one way, between the folders and inside each."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from conftest import ROOT

# The rows of the architecture's table. Folders of one row stand side by side.
ROWS = re.findall(r"^\| (`\w+/`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.M)
RANK = {layer: rank for rank, row in enumerate(ROWS) for layer in re.findall(r"(\w+)/", row)}
SOURCE = ROOT / "src"
FOLDERS = sorted({path.parent.relative_to(SOURCE) for path in SOURCE.rglob("*.cpp")})
INCLUDES = [
    (path.relative_to(SOURCE), Path(header))
    for path in sorted([*SOURCE.rglob("*.h"), *SOURCE.rglob("*.cpp")])
    for header in re.findall(r'^#include ["<](.+?)[">]', path.read_text(), re.M)
]


def users_of(pattern):
    return {file.parts[0] for file, header in INCLUDES if re.match(pattern, str(header))}


def test_a_layer_uses_only_those_before_it():
    assert {folder.parts[0] for folder in FOLDERS} == set(RANK)
    wrong = [
        f"{file} includes {header}"
        for file, header in INCLUDES
        if header.parts[0] != file.parts[0] and RANK.get(header.parts[0], -1) >= RANK[file.parts[0]]
    ]
    assert wrong == []


@pytest.mark.parametrize("folder", FOLDERS, ids=str)
def test_no_circle_inside_a_folder(folder):
    def part(path):
        """A header with its source file is one part, and so is a sub-folder."""
        first, *deeper = path.relative_to(folder).parts
        return f"{first}/" if deeper else Path(first).stem

    uses = defaultdict(set)
    for file, header in INCLUDES:
        if file.is_relative_to(folder) and header.is_relative_to(folder):
            uses[part(file)] |= {part(header)} - {part(file)}
    assert set(TopologicalSorter(uses).static_order()) >= set(
        uses
    )  # A circle raises, and is named.


def test_only_the_engine_and_the_hub_include_llama_cpp():
    assert users_of("llama|ggml|gguf") == {"engine", "hub"}


def test_the_store_the_templates_and_the_sandbox_know_no_model():
    assert not users_of("engine/") & {"store", "chat", "sandbox"}


def test_the_sandbox_knows_no_entry():
    assert "sandbox" not in users_of("library/|kvgraft/knowledge")


def test_the_papers_experiments_use_the_public_library_and_plumbing_alone():
    text = "".join(path.read_text() for path in (ROOT / "reproduce").iterdir())
    folders = set(re.findall(r'^#include "(\w+)/', text, re.M))
    assert folders == {"kvgraft", "base", "command", "reproduce", "embedded"}
