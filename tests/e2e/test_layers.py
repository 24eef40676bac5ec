"""Dependencies point one way, and one folder alone knows llama.cpp."""

import re

from conftest import ROOT

# In the order of the table in the architecture's page.
ROWS = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/architecture.md").read_text(), re.M)
LAYERS = re.findall(r"`(\w+)/`", " ".join(ROWS))


def includes():
    for path in sorted((ROOT / "src").rglob("*")):
        if path.suffix in (".h", ".cpp"):
            name = path.relative_to(ROOT / "src")
            for header in re.findall(r'^#include ["<](.+?)[">]', path.read_text(), re.M):
                yield name, header


def test_a_layer_uses_only_those_before_it():
    upward = [
        f"{name} includes {header}"
        for name, header in includes()
        if header.split("/")[0] in LAYERS[LAYERS.index(name.parts[0]) + 1 :]
    ]
    assert upward == []


def test_only_the_engine_and_the_hub_include_llama_cpp():
    users = {name.parts[0] for name, header in includes() if re.match("llama|ggml|gguf", header)}
    assert users == {"engine", "hub"}


def test_the_store_and_the_templates_know_no_model():
    users = {name.parts[0] for name, header in includes() if header.startswith("engine/")}
    assert not users & {"store", "chat"}
