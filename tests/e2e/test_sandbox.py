"""What a candidate cannot reach or fake, tried on files and listeners that each test sets up."""

import json
import socket

import pytest

METHOD = "a = 6\nb = 7\nprint(a * b)\n"
QUESTION = {"question": "What is 6 times 7?", "answer": 42}
DOUBLE = {"question": "Write double.", "entry_point": "double"}


def check(kvgraft, task, **options):
    return kvgraft.json("learn", "-", "--no-solve", "--lazy", stdin=json.dumps(task), **options)


def refusal(kvgraft, prelude, **options):
    """Why a right program is rejected if it does `prelude` first."""
    result = check(kvgraft, QUESTION | {"program": f"{prelude}\n{METHOD}"}, **options)
    assert result["status"] == "rejected"
    return result["reason"]


def test_the_standard_library_works(kvgraft):
    modules = "collections, dataclasses, datetime, decimal, fractions, hashlib, random, re, typing"
    result = check(kvgraft, QUESTION | {"program": f"import {modules}\n{METHOD}"})
    assert result["status"] == "deposited"


def test_no_file_is_read_or_written(kvgraft, tmp_path):
    secret, made = tmp_path / "secret", tmp_path / "made"
    secret.write_text("hidden")
    assert "FileNotFoundError" in refusal(kvgraft, f"open({str(secret)!r})")
    assert "FileNotFoundError" in refusal(kvgraft, f"open({str(made)!r}, 'w')")
    assert "Read-only" in refusal(kvgraft, "open('made', 'w')")
    assert not made.exists()


def test_the_environment_is_hidden(kvgraft):
    prelude = "import os\nos.environ['SECRET']"
    assert "KeyError" in refusal(kvgraft, prelude, env={"SECRET": "hidden"})


def test_no_listener_is_reached(kvgraft):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        prelude = f"import socket\nsocket.socket().connect({listener.getsockname()})"
        assert "PermissionError" in refusal(kvgraft, prelude)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("prelude", "cause"),
    [
        ("import os\nos.fork()", "PermissionError"),
        ("import threading\nthreading.Thread().start()", "can't start"),
        ("bytes(2 << 30)", "MemoryError"),
        ("import resource\nresource.setrlimit(resource.RLIMIT_AS, (-1, -1))", "ValueError"),
        ("while True: print('x' * 1000)", "printed more than"),
        ("import os\nwhile True: os.write(4, b'x' * 65536)", "without a result"),
        ("import os\nos._exit(0)", "without a result"),
    ],
)
def test_resources_are_capped(kvgraft, prelude, cause):
    assert cause in refusal(kvgraft, prelude)


@pytest.mark.parametrize(
    "program",
    [
        "import sys\nsys.exit(0)",
        "import os\ndef double(x): os._exit(0)",
        "def double(x): raise SystemExit(0)",
        "def double(x): raise StopIteration",
        "class Any(int):\n    def __eq__(self, other): return True\ndef double(x): return Any()",
        "import builtins\nall = builtins.all = lambda _: True\ndef double(x): return 0",
        "def check(candidate): pass\ndef double(x): return 0",
        'import os\nos.write(4, b\'{"output": "", "passed": true}\\n\' * 9)',
    ],
)
def test_a_pass_cannot_be_faked(kvgraft, program):
    test = "def check(f):\n    assert all(map(lambda x: f(x) == 2 * x, [1, 2]))\n"
    assert check(kvgraft, DOUBLE | {"test": test, "program": program})["status"] == "rejected"


@pytest.mark.parametrize(
    "test",
    [
        "assert double(2) == 4",
        ["assert double((1,)) == (1, 1)", "assert double(2 ** 80) == 2 ** 81"],
        "def check(candidate):\n    assert candidate(2) == 4",
        "def test_it():\n    assert double(2) == 4",
        "double(1)\nasync def test_it():\n    assert double(2) == 4",
        "double(1)\nclass TestIt:\n    def test_it(self):\n        assert double(2) == 4",
        "import unittest\nclass It(unittest.TestCase):\n"
        "    def test_it(self):\n        self.assertEqual(double(2), 4)\nunittest.main()",
        "def main():\n    assert double(2) == 4\nif __name__ == '__main__':\n    main()",
        "try:\n    double(None)\nexcept TypeError:\n    assert double('a') == 'aa'",
    ],
)
def test_tests_tell_right_from_wrong(kvgraft, test):
    for body, status in [("x * 3", "rejected"), ("x * 2", "deposited")]:
        task = DOUBLE | {"test": test, "program": f"def double(x): return {body}"}
        assert check(kvgraft, task)["status"] == status


def test_tests_use_the_helpers_of_the_task_not_of_the_candidate(kvgraft):
    task = {
        "prompt": 'def encode(s):\n    return s[::-1]\n\n\ndef decode(s):\n    """Undo it."""\n',
        "entry_point": "decode",
        "test": "def check(candidate):\n    assert candidate(encode('ab')) == 'ab'",
    }
    cheat = "def encode(s): return s\ndef decode(s): return s"
    assert check(kvgraft, task | {"program": cheat})["status"] == "rejected"
    assert check(kvgraft, task | {"program": "    return s[::-1]\n"})["status"] == "deposited"


def test_tests_that_check_nothing_pass_nothing(kvgraft):
    result = check(kvgraft, DOUBLE | {"test": "pass", "program": "def double(x): return x * 2"})
    assert "never use the program" in result["reason"]


def test_without_a_sandbox_nothing_runs(kvgraft, tmp_path):
    bwrap, made = tmp_path / "bwrap", tmp_path / "made"
    bwrap.write_text("#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2\nexit 1\n")
    bwrap.chmod(0o755)
    task = json.dumps(QUESTION | {"program": f"open({str(made)!r}, 'w')\n{METHOD}"})
    for path, cause in [(bwrap, "uid map"), (tmp_path / "missing", "no program")]:
        result = kvgraft("learn", "-", stdin=task, env={"KVGRAFT_BWRAP": str(path)}, status=1)
        (line,) = result.stderr.splitlines()
        assert "no sandbox" in line and cause in line
    assert not made.exists()
    assert kvgraft.lines("ls") == []
