"""Runs the real binary, on a tiny model and a fresh store."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from teachers import teacher_for

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("KVGRAFT_TEST_BINARY", ROOT / "build" / "kvgraft"))


def tiny_model(architecture="llama", weights="q8_0"):
    return BINARY.parent / "tiny-models" / f"{architecture}-{weights}.gguf"


class Kvgraft:
    def __init__(self, store):
        self.store = store
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("KVGRAFT_")}
        self.env |= {"KVGRAFT_STORE": str(store), "KVGRAFT_MODEL": str(tiny_model())}
        self.env |= {"KVGRAFT_EMBEDDER": "none", "KVGRAFT_JUDGE": "none"}

    def __call__(self, *args, status=0, env=None, stdin=None):
        """Run a command and check its exit code."""
        result = subprocess.run(
            [BINARY, *map(str, args)],
            env=self.env | (env or {}),
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
        )
        assert result.returncode == status, result.stderr
        return result

    def lines(self, *args, **options):
        """Run a command with --json; return its results."""
        return [json.loads(line) for line in self(*args, "--json", **options).stdout.splitlines()]

    def json(self, *args, **options):
        """Run a command with --json; return its one result."""
        (result,) = self.lines(*args, **options)
        return result


@pytest.fixture
def kvgraft(tmp_path):
    return Kvgraft(tmp_path / "store")


@pytest.fixture(scope="session")
def yes_judge(tmp_path_factory):
    from judges import judge_who_says

    return judge_who_says("yes", tmp_path_factory.mktemp("judge"))


TALK = "Wrap 3 layers, and box them 2 times."


@pytest.fixture(scope="session")
def talker(tmp_path_factory):
    """The environment in which the model's every reply is `TALK`."""
    from actors import tiny_models, write_agent

    path = tmp_path_factory.mktemp("talker") / "talker.gguf"
    return {"KVGRAFT_MODEL": str(write_agent(path, tiny_models.CHATML, TALK, "Done."))}


@pytest.fixture
def teacher(kvgraft):
    with teacher_for(kvgraft) as server:
        yield server
