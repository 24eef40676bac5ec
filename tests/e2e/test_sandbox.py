"""What a candidate cannot reach or fake, tried on files and listeners that each test sets up."""

import json
import os
import resource
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import confined
import conftest
import pytest
from serving import wait_until

METHOD = "a = 6\nb = 7\nprint(a * b)\n"
QUESTION = {"question": "What is 6 times 7?", "answer": 42}
DOUBLE = {"question": "Write double.", "entry_point": "double"}
LEARN = ("learn", "-", "--no-solve", "--lazy")


@pytest.fixture
def move_to(tmp_path, monkeypatch):
    """Has the command run in one of `confined.PLACES` from now on."""
    binary = conftest.BINARY

    def move(place):
        script = tmp_path / "confined"
        command = shlex.join([sys.executable, "-S", confined.__file__, place, str(binary)])
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        script.chmod(0o755)
        monkeypatch.setattr(conftest, "BINARY", script)

    return move


# Under a listener nothing is hidden, so there Landlock is seen to hold by itself.
@pytest.fixture(params=["here", "container", "under a listener"])
def place(request, kvgraft, move_to):
    if request.param == "under a listener":
        kvgraft.env["KVGRAFT_SHOW_PATHS"] = "1"
    if request.param != "here":
        move_to(request.param)
    return request.param


def check(kvgraft, *tasks, flags=(), **options):
    """The results of the tasks, each under a question of its own."""
    lines = (
        json.dumps(task | {"question": f"{task['question']}\n# {chr(ord('a') + i) * 3}"})
        for i, task in enumerate(tasks)
    )
    return kvgraft.lines(*LEARN, *flags, stdin="\n".join(lines), **options)


def statuses(kvgraft, *tasks):
    return [result["status"] for result in check(kvgraft, *tasks)]


def assert_outcomes(kvgraft, causes, **options):
    """A right program that does each prelude first is rejected for its cause, or passes if None."""
    imports = "import fcntl, os, resource, sys, time"
    tasks = (QUESTION | {"program": f"{imports}\n{prelude}\n{METHOD}"} for prelude in causes)
    results = check(kvgraft, *tasks, **options)
    for (prelude, cause), result in zip(causes.items(), results, strict=True):
        assert result["status"] == ("rejected" if cause else "deposited"), (prelude, result)
        assert not cause or cause in result["reason"], prelude


def missing(place):
    return "PermissionError" if place == "under a listener" else "FileNotFoundError"


def test_the_standard_library_works(kvgraft, place):
    preludes = [
        "import collections, dataclasses, datetime, decimal, fractions, hashlib, random, typing",
        "import platform, uuid\nuuid.uuid4()\nassert platform.node() == 'sandbox'",
        "import zoneinfo\nzoneinfo.ZoneInfo('Europe/Oslo')",
        "time.sleep(0.001)\ntime.process_time()\nprint(1, file=open(os.devnull, 'w'))",
    ]
    assert_outcomes(kvgraft, dict.fromkeys(preludes))


def test_only_the_attached_file_is_read_and_none_is_written(kvgraft, place, tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    attached, secret = folder / "table.csv", folder / "secret"
    for file in (attached, secret):
        file.write_text("text")
    before = attached.stat()
    causes = {
        "assert open(name).read() == 'text' and os.path.getsize(name) == 4": None,
        "open('secret')": missing(place),
        f"open({str(secret)!r})": missing(place),
        "open('made', 'w')": missing(place),
        "os.open('made', os.O_RDONLY | os.O_CREAT)": missing(place),
        "os.listdir()": "PermissionError",
        "open(name, 'w')": "PermissionError",
        "open(name, 'r+')": "PermissionError",
        "os.open(name, os.O_RDONLY | os.O_TRUNC)": "PermissionError",
        "os.open(name, os.O_ACCMODE | os.O_TRUNC)": "PermissionError",
        "os.open(name, os.O_PATH)": "PermissionError",
        "os.open('.', os.O_WRONLY | os.O_TMPFILE)": "PermissionError",
        "os.truncate(name, 0)": "PermissionError",
        "os.chmod(name, 0)": "PermissionError",
        "os.utime(name, (0, 0))": "PermissionError",
        "os.remove(name)": "PermissionError",
        "fcntl.ioctl(open(name), __import__('termios').FIONREAD, b'1234')": "PermissionError",
        "fcntl.fcntl(open(name), fcntl.F_SETLEASE, fcntl.F_RDLCK)": "PermissionError",
    }
    causes = {f"name = 'table.csv'\n{prelude}": cause for prelude, cause in causes.items()}
    assert_outcomes(kvgraft, causes, flags=["--attach", attached])
    assert sorted(folder.iterdir()) == [secret, attached]
    assert attached.stat().st_ctime_ns == before.st_ctime_ns and attached.read_text() == "text"


def test_other_files_seem_to_be_missing(kvgraft, place, tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "link").symlink_to("folder")
    library = "os.path.dirname(os.__file__)"
    preludes = [
        f"os.stat('{tmp_path}/folder')",
        f"os.readlink('{tmp_path}/link')",
        f"if not os.access('{tmp_path}/folder', os.F_OK): raise FileNotFoundError",
        f"os.stat({library} + '/..' * 20 + '{tmp_path}/folder')",
        f"os.stat('{tmp_path}/folder' + '/..' * 20 + {library})",
        f"os.stat('../' * 20 + '{tmp_path}/folder', dir_fd=os.open({library}, os.O_RDONLY))",
    ]
    if place == "under a listener":
        task = json.dumps(QUESTION | {"program": METHOD})
        refusal = kvgraft(*LEARN, stdin=task, env={"KVGRAFT_SHOW_PATHS": ""}, status=1).stderr
        assert "no program is run" in refusal and "seccomp listener" in refusal
    else:
        assert_outcomes(kvgraft, dict.fromkeys(preludes, "FileNotFoundError"))


def test_the_environment_is_hidden(kvgraft, place):
    causes = {"os.environ['SECRET']": "KeyError", "__import__('posix').uname()": "PermissionError"}
    assert_outcomes(kvgraft, causes, env={"SECRET": "hidden"})


def test_no_listener_is_reached(kvgraft, place):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        prelude = f"import socket\nsocket.socket().connect({listener.getsockname()})"
        assert_outcomes(kvgraft, {prelude: "PermissionError"})
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_no_other_process_is_reached(kvgraft, place):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        preludes = [
            f"os.kill({other.pid}, 15)",
            f"resource.prlimit({other.pid}, resource.RLIMIT_CORE, (0, 0))",
            f"fcntl.fcntl(3, fcntl.F_SETOWN, {other.pid})",
            f"os.sched_getaffinity({other.pid})",
            f"time.clock_gettime({~other.pid << 3 | 2})",  # The clock of its CPU time.
        ]
        causes = dict.fromkeys(preludes, "PermissionError")
        assert_outcomes(kvgraft, causes | {f"open('/proc/{other.pid}/cmdline')": missing(place)})
        assert other.poll() is None


def test_resources_are_capped(kvgraft, place):
    causes = {
        "os.fork()": "PermissionError",
        "os.execv(sys.executable, ['python3'])": "PermissionError",
        "import threading\nthreading.Thread().start()": "can't start",
        "bytes(2 << 30)": "MemoryError",
        "resource.setrlimit(resource.RLIMIT_AS, (-1, -1))": "ValueError",
        "while True: print('x' * 1000)": "printed more than",
        "while True: os.write(4, b'x' * 65536)": "without a result",
        "os._exit(0)": "without a result",
    }
    assert_outcomes(kvgraft, causes)


def test_a_descriptor_above_the_soft_limit_is_closed(kvgraft, place, tmp_path):
    (tmp_path / "secret").write_text("hidden")

    def inherit():
        os.dup2(os.open(tmp_path / "secret", os.O_RDONLY), 500)
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    result = subprocess.run(
        [conftest.BINARY, *LEARN],
        env=kvgraft.env,
        input=json.dumps(QUESTION | {"program": f"import os\nos.read(500, 6)\n{METHOD}"}),
        capture_output=True,
        text=True,
        close_fds=False,
        preexec_fn=inherit,
    )
    assert "Bad file descriptor" in result.stdout


def processes():
    """The fields of each process's `stat` that follow its name, by its id."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            found[int(pid)] = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        except OSError:
            continue
    return found


def test_a_program_has_no_capability_and_dies_with_its_parent(kvgraft, place, tmp_path):
    # It cannot end by itself, and it is known to run once it has taken its 512 MiB.
    program = "import time\nspace = bytes(1 << 29)\ntime.sleep(100000)"
    (tmp_path / "task").write_text(json.dumps(QUESTION | {"program": program}))
    with subprocess.Popen([conftest.BINARY, "learn", tmp_path / "task"], env=kvgraft.env) as parent:
        (child,) = wait_until(
            lambda: [
                pid
                for pid, fields in processes().items()
                if int(fields[1]) == parent.pid
                and int(fields[20]) >> 29 == 1
                and Path(f"/proc/{pid}/comm").read_text().startswith("python")
            ]
        )
        status = Path(f"/proc/{child}/status").read_text()
        parent.kill()
    wait_until(lambda: processes().get(child, "Z")[0] == "Z")
    assert f"CapPrm:\t{'0' * 16}" in status


def test_a_pass_cannot_be_faked(kvgraft, place):
    programs = [
        "import sys\nsys.exit(0)",
        "import os\ndef double(x): os._exit(0)",
        "def double(x): raise SystemExit(0)",
        "def double(x): raise StopIteration",
        "class Any(int):\n    def __eq__(self, other): return True\ndef double(x): return Any()",
        "import builtins\nall = builtins.all = lambda _: True\ndef double(x): return 0",
        "def check(candidate): pass\ndef double(x): return 0",
        'import os\nos.write(4, b\'{"output": "", "passed": true}\\n\' * 9)',
    ]
    test = "def check(f):\n    assert all(map(lambda x: f(x) == 2 * x, [1, 2]))\n"
    tasks = [DOUBLE | {"test": test, "program": program} for program in programs]
    assert statuses(kvgraft, *tasks) == ["rejected"] * len(tasks)


def test_tests_tell_right_from_wrong(kvgraft, move_to):
    move_to("container")
    tests = [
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
    ]
    for body, status in [("x * 3", "rejected"), ("x * 2", "deposited")]:
        program = f"def double(x): return {body}"
        tasks = [DOUBLE | {"test": test, "program": program} for test in tests]
        assert statuses(kvgraft, *tasks) == [status] * len(tasks)


def test_tests_use_the_helpers_of_the_task_not_of_the_candidate(kvgraft):
    task = {
        "prompt": 'def encode(s):\n    return s[::-1]\n\n\ndef decode(s):\n    """Undo it."""\n',
        "entry_point": "decode",
        "test": "def check(candidate):\n    assert candidate(encode('ab')) == 'ab'",
    }
    cheat = "def encode(s): return s\ndef decode(s): return s"
    for program, status in [(cheat, "rejected"), ("    return s[::-1]\n", "deposited")]:
        result = kvgraft.json(*LEARN, stdin=json.dumps(task | {"program": program}))
        assert result["status"] == status


def test_tests_that_check_nothing_pass_nothing(kvgraft):
    (result,) = check(kvgraft, DOUBLE | {"test": "pass", "program": "def double(x): return x * 2"})
    assert "never use the program" in result["reason"]


@pytest.mark.parametrize(
    ("place", "env", "cause"),
    [
        ("old kernel", {}, "Linux 5.13"),
        ("Landlock off", {}, "lsm="),
        ("container", {"KVGRAFT_PYTHON": "/missing"}, "no program"),
        ("container", {"KVGRAFT_PYTHON": "/bin/false"}, "Python did not start"),
    ],
)
def test_without_a_sandbox_nothing_runs(kvgraft, tmp_path, move_to, place, env, cause):
    move_to(place)
    made = tmp_path / "made"
    task = json.dumps(QUESTION | {"program": f"open({str(made)!r}, 'w')\n{METHOD}"})
    (line,) = kvgraft("learn", "-", stdin=task, env=env, status=1).stderr.splitlines()
    assert "no sandbox" in line and cause in line
    assert not made.exists()
    assert kvgraft.lines("ls") == []
