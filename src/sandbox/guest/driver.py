"""What runs inside the sandbox: it answers each line of JSON with one line.

A candidate shares this process and can subvert it, so nothing here can pass one. A
sandbox that decides on tests never runs a candidate: it reaches it through kvgraft, in plain data.
"""

from __future__ import annotations

import contextlib
import importlib.machinery
import io
import json
import os
import resource
import sys
import time
from collections.abc import Callable
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:  # Importing typing would add a fifth to the start-up time.
    from typing import Any

MAX_MEMORY = 1 << 30
MAX_OUTPUT = 1 << 16
MAX_LIFETIME_CPU_SECONDS = 600  # A backstop. Each job's time is watched from outside.


class Channel:
    """Standard input and output, moved to where a program's own prints cannot mix with them."""

    def __init__(self) -> None:
        self.reader = os.fdopen(os.dup(0))
        self.writer = os.fdopen(os.dup(1), "w")
        nowhere = os.open(os.devnull, os.O_RDWR)
        for standard in range(3):
            os.dup2(nowhere, standard)

    def exchange(self, line: str) -> Any:
        print(line, file=self.writer, flush=True)
        reply = self.reader.readline()
        if not reply:
            os._exit(0)
        return json.loads(reply)


class Importer:
    """Finds our own modules, whose text came with the command, and the packages that we offer."""

    def __init__(self, sources: dict[str, str], packages: dict[str, str]) -> None:
        self.sources = sources
        self.packages = packages  # The folders of each, and of its metadata, by their names.

    def find_spec(self, name: str, *_: Any) -> Any:
        if name in self.packages:
            from importlib.util import spec_from_file_location

            source = self.packages[name] + "/__init__.py"
            return spec_from_file_location(name, source if os.path.exists(source) else source + "c")
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader) if name in self.sources else None

    def find_distributions(self, context: Any) -> Any:
        from importlib.metadata import Distribution

        start = (context.name or "").replace("-", "_") + "-"
        paths = (path for name, path in self.packages.items() if name.startswith(start))
        return map(Distribution.at, paths)

    def create_module(self, _: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        exec(compile(self.sources[module.__name__], module.__name__, "exec"), vars(module))


# Being the candidate


class Output(io.StringIO):
    def write(self, text: str) -> int:
        if self.tell() + len(text) > MAX_OUTPUT:
            raise OverflowError(f"the program printed more than {MAX_OUTPUT} characters")
        return super().write(text)


driver = sys.modules["__main__"]  # A program takes that name, so this keeps the module alive.
program = ModuleType("none")


def run(request: Any) -> Any:
    if request["zone"]:
        os.putenv("TZ", request["zone"])
        time.tzset()
    global program
    program = sys.modules[request["name"]] = ModuleType(request["name"])
    with contextlib.redirect_stdout(Output()) as output:
        try:
            exec(compile(request["source"], "program", "exec", dont_inherit=True), vars(program))
        except SystemExit as stop:
            if stop.code:
                raise
    return {"output": output.getvalue().encode(errors="replace").decode()}


def look_up(request: Any) -> Any:
    from plain_data import Heap

    if request["name"] not in vars(program):
        return {"missing": True}
    value = vars(program)[request["name"]]
    return {"function": True} if callable(value) else {"value": Heap().pack(value)}


def call(request: Any) -> Any:
    from plain_data import Heap

    heap = Heap()
    (arguments, keywords), _ = heap.unpack(request["arguments"])
    return {"value": heap.pack(vars(program)[request["name"]](*arguments, **keywords))}


def test_beside(request: Any) -> Any:
    import test_runner

    return test_runner.test_beside(request, program)


# Jobs of a sandbox that has run no candidate. Each loads its module on first use.


def test_apart(request: Any) -> Any:
    import test_runner

    return test_runner.test_apart(request, lambda job: channel.exchange("relay " + json.dumps(job)))


def analyse(request: Any) -> Any:
    import syntax_tree

    return syntax_tree.analyse(request["source"])


def inert(request: Any) -> Any:
    import syntax_tree

    return {"inert": syntax_tree.is_inert(request["source"])}


def equal(request: Any) -> Any:
    import mathematics

    return {"equal": mathematics.equal(request["expected"], request["actual"])}


# Starting


def read_without_log(name: str) -> None:
    """Has SQLite read a closed WAL database as it lies. It would insist on creating its log."""
    import sqlite3
    from urllib.parse import quote, unquote, urlsplit

    def connect(database: Any, *arguments: Any, **keywords: Any) -> Any:
        path = os.fsdecode(database)
        if path.startswith("file:"):
            path = unquote(urlsplit(path).path)
        if os.path.abspath(path) == os.path.abspath(name):
            database, keywords["uri"] = f"file:{quote(os.fsencode(name))}?immutable=1", True
        return plain_connect(database, *arguments, **keywords)

    plain_connect = sqlite3.connect
    vars(sqlite3)["connect"] = vars(sqlite3.dbapi2)["connect"] = connect


JOBS: dict[str, Callable[[Any], Any]] = {
    job.__name__: job
    for job in (run, look_up, call, test_beside, test_apart, analyse, inert, equal)
}

for limit, amount in [
    (resource.RLIMIT_AS, MAX_MEMORY),
    (resource.RLIMIT_CPU, MAX_LIFETIME_CPU_SECONDS),
    (resource.RLIMIT_CORE, 0),
]:
    with contextlib.suppress(ValueError):  # The limit that we inherited is lower still.
        resource.setrlimit(limit, (amount, amount))
os.environ.clear()
os.putenv("TZ", "UTC0")
os.putenv("OPENBLAS_NUM_THREADS", "1")  # NumPy could start no threads.
# The real call is refused, as it names the host, but `platform` and `uuid` cannot do without one.
os.uname = lambda: os.uname_result(("Linux", "sandbox", "", "", ""))
sys.meta_path.append(Importer(*json.loads(sys.argv[1])))
for closed_database in sys.argv[2:]:
    read_without_log(closed_database)
del sys.argv[1:]
channel = Channel()
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
line = "ready"
while True:
    request = channel.exchange(line)
    try:
        line = json.dumps(JOBS[request["job"]](request))
    except BaseException as error:
        from plain_data import describe

        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
        line = json.dumps({"error": describe(error), "kind": kind.__name__})
