"""An installation, used from outside the checkout."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, tiny_model
from office import converted


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if installed := os.environ.get("KVGRAFT_TEST_PREFIX"):
        return Path(installed)
    prefix = tmp_path_factory.mktemp("prefix")
    run(ROOT / "scripts" / "install", prefix)
    return prefix


def test_it_is_small(prefix):
    pandoc = (prefix / "lib/kvgraft/bin/pandoc").stat().st_size
    assert pandoc <= 170e6
    assert int(run("du", "--summarize", "--bytes", prefix).split()[0]) - pandoc <= 300e6


def test_nothing_points_back_at_the_checkout(prefix):
    for binary in (
        "bin/kvgraft",
        "bin/kvgraft-reproduce",
        "lib/libkvgraft.so",
        "lib/libkvgraft-core.so",
    ):
        (paths,) = re.findall(r"path: \[(.*)\]", run("readelf", "--dynamic", prefix / binary))
        assert all(path.startswith("$ORIGIN/") for path in paths.split(":"))
    for file in (prefix / "lib" / "cmake" / "kvgraft").iterdir():
        assert str(ROOT) not in file.read_text()


def test_it_learns_and_answers_with_an_empty_environment(prefix, tmp_path):
    def kvgraft(*args):
        command = [prefix / "bin" / "kvgraft", *args, "--json", "--store", "store"]
        return json.loads(run(*command, "-m", tiny_model(), env={}, cwd=tmp_path))

    task = {"question": "What is 6 times 7?", "answer": 42, "program": "a = 6\nb = 7\nprint(a * b)"}
    (tmp_path / "tasks.jsonl").write_text(json.dumps(task))
    assert kvgraft("learn", "tasks.jsonl")["status"] == "deposited"
    assert kvgraft("ask", "What is 8 times 9?")["answer"] == "72"

    program = "import numpy\nside = 108\nprint(numpy.linalg.cholesky([[side]])[0, 0])"
    task = {"question": "What is the root of 108?", "answer": "6\\sqrt{3}", "program": program}
    (tmp_path / "tasks.jsonl").write_text(json.dumps(task))
    assert kvgraft("learn", "tasks.jsonl")["status"] == "deposited"
    (tmp_path / "a.docx").write_bytes(converted("Words.", "docx"))
    assert kvgraft("add", "a.docx", "--no-embed")["status"] == "added"
    assert kvgraft("reproduce", "composition", "--samples", "1")["passed"]


def exported_names(library):
    """The name that follows `kvgraft::` in each exported symbol, or else the whole symbol."""
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", "-j", library).splitlines()
    return {re.sub(r"^(?:[\w ]+ for )?kvgraft::(\w+).*", r"\1", symbol) for symbol in symbols}


@pytest.mark.parametrize("library", ["libkvgraft.so", "libkvgraft-core.so"])
def test_a_library_exports_only_what_the_headers_declare(prefix, library):
    headers = "".join(path.read_text() for path in (prefix / "include" / "kvgraft").iterdir())
    declared = set(re.findall(r"\w+", re.sub("//.*", "", headers)))
    names = exported_names(prefix / "lib" / library)
    assert {"Runtime", "Knowledge", "Error", "export_bundle"} <= names <= declared
    assert not re.search(r"\bImpl::", run("nm", "--dynamic", "-C", prefix / "lib" / library))
    assert "httplib" not in run("readelf", "--dynamic", prefix / "lib" / library)


def test_the_core_leaves_out_the_experiments(prefix):
    whole, core = (exported_names(prefix / "lib" / f"libkvgraft{s}.so") for s in ("", "-core"))
    assert {"prove", "bench", "Workbench"} <= whole - core


@pytest.mark.parametrize("target", ["kvgraft::kvgraft", "kvgraft::core"])
def test_the_example_builds_against_the_package_and_grafts_exactly(prefix, tmp_path, target):
    source = shutil.copytree(ROOT / "examples" / "library", tmp_path / "source")
    lists = source / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("kvgraft::kvgraft", target))
    build = tmp_path / "build"
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    output = run(build / "deposit_and_graft", "store", tiny_model(), env={}, cwd=tmp_path)
    (grafted, logits), (cold, cold_logits) = re.findall(
        r"(\d+) tokens grafted, logits (\w+)", output
    )
    assert output.startswith("deposited")
    assert int(grafted) > 0
    assert int(cold) == 0
    assert logits == cold_logits


def test_the_recipe_has_the_version_of_the_binary(kvgraft):
    version = kvgraft("--version").stdout.split()[-1]
    assert f"version: {version}\n" in (ROOT / "packaging" / "recipe.yaml").read_text()
