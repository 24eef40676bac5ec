"""What runs inside the sandbox: it answers each line of JSON with one line.

A candidate shares this process and can subvert it, so nothing here decides a verdict on one. A
sandbox that runs tests never runs a candidate: it reaches it through kvgraft, in plain data.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import io
import json
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator

TYPE_CHECKING = False
if TYPE_CHECKING:  # Importing typing would add a fifth to the start-up time.
    from typing import Any, TypeGuard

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


# Plain data

COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


def encode(value: Any) -> Any:
    if value is None or isinstance(value, bool | float | str):
        return value
    if isinstance(value, int):
        return ["int", hex(value)]
    if isinstance(value, bytes | bytearray):
        return ["bytes", value.hex()]
    if isinstance(value, complex):
        return ["complex", [value.real, value.imag]]
    if isinstance(value, dict):
        return ["dict", [[encode(key), encode(item)] for key, item in value.items()]]
    for name, kind in COLLECTIONS.items():
        if isinstance(value, kind):
            return [name, [encode(item) for item in value]]
    raise TypeError(f"only plain data passes between tests and program, not {type(value).__name__}")


def decode(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    kind, content = data
    if kind == "int":
        return int(content, 16)
    if kind == "bytes":
        return bytes.fromhex(content)
    if kind == "complex":
        return complex(*content)
    if kind == "dict":
        return {decode(key): decode(item) for key, item in content}
    return COLLECTIONS[kind](map(decode, content))


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:300]


# Reading a program

OPERATORS = {ast.Add: b"+", ast.Sub: b"-", ast.Mult: b"*", ast.Div: b"/", ast.FloorDiv: b"//"}
DATE_MAKERS = ("date", "datetime")


def is_number(node: ast.AST) -> TypeGuard[ast.Constant]:
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def assignments(target: ast.expr, value: ast.expr, name: str) -> Iterator[tuple[str, ast.Constant]]:
    """The numbers that an assignment names, as in `a = -1`, `a, b = 1, 2` and `a = [1, 2]`."""
    if isinstance(value, ast.UnaryOp) and isinstance(value.op, ast.USub):
        value = value.operand
    if isinstance(value, ast.Tuple | ast.List):
        if isinstance(target, ast.Tuple | ast.List) and len(target.elts) == len(value.elts):
            for part, item in zip(target.elts, value.elts, strict=True):
                yield from assignments(part, item, ast.unparse(part))
        else:
            for index, item in enumerate(value.elts):
                yield from assignments(target, item, f"{name}[{index}]")
    elif is_number(value):
        yield name, value


def arguments_of(tree: ast.Module) -> Iterator[tuple[str, ast.Constant]]:
    """The numbers that the top level passes to the program's own functions, as in `area(3, 4)`."""
    signatures = {node.name: node.args for node in tree.body if isinstance(node, ast.FunctionDef)}
    top_level = [node for node in tree.body if not isinstance(node, ast.FunctionDef)]
    for node in (node for statement in top_level for node in ast.walk(statement)):
        if isinstance(node, ast.Call) and (signature := signatures.get(ast.unparse(node.func))):
            passed = dict(zip((name.arg for name in signature.args), node.args, strict=False))
            passed |= {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
            for name, value in passed.items():
                yield from assignments(node, value, name)


def parameters_of(tree: ast.Module) -> dict[ast.Constant, str]:
    stored = [
        node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]
    found = {number: name for name, number in arguments_of(tree)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            for name, number in assignments(target, node.value, ast.unparse(target)):
                starts_a_count = number.value in (0, 1) and stored.count(name) > 1
                if not starts_a_count:
                    found[number] = name
    return found


def constants_of(node: ast.AST, role: str = "other") -> Iterator[tuple[ast.Constant, str, str]]:
    """The numbers and strings that could be replaced, each with its role and any name."""
    if isinstance(node, ast.Constant) and (is_number(node) or isinstance(node.value, str)):
        yield node, role, ""
    elif isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant):
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        if isinstance(node.value.value, str):
            yield node.value, "named", ast.unparse(target)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # A docstring.
        # A power of ten is a bound of the program's own.
        computes = isinstance(node, ast.BinOp | ast.AugAssign)
        computes = computes and not ast.unparse(node).startswith("10 ** ")
        for child in ast.iter_child_nodes(node):
            is_a_key = isinstance(node, ast.Dict) and child in node.keys
            is_fixed = isinstance(node, ast.JoinedStr) and isinstance(child, ast.Constant)
            inherited = role if isinstance(node, ast.UnaryOp) else "other"
            if not is_a_key and not is_fixed:
                yield from constants_of(child, "operand" if computes else inherited)


class Source:
    """A parsed program, with positions as byte offsets."""

    def __init__(self, text: str) -> None:
        self.tree = ast.parse(text, "program")
        self.data = text.encode()
        self.line_starts = [0, 0]
        for line in self.data.splitlines(keepends=True):
            self.line_starts.append(self.line_starts[-1] + len(line))

    def span(self, node: ast.expr) -> tuple[int, int]:
        end = self.line_starts[node.end_lineno or 0] + (node.end_col_offset or 0)
        return self.line_starts[node.lineno] + node.col_offset, end

    def literal(self, first: ast.expr, last: ast.expr, *facts: str) -> list[Any]:
        begin, end = self.span(first)[0], self.span(last)[1]
        return [begin, end, *(fact.encode(errors="replace").decode() for fact in facts)]

    def literals(self) -> Iterator[list[Any]]:
        """Each as its span, kind, text, role and name. A date or a list also comes as one."""
        found = {node: (role, name) for node, role, name in constants_of(self.tree)}
        found |= {node: ("named", name) for node, name in parameters_of(self.tree).items()}
        signs = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
                signs[node.operand] = node
            elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(DATE_MAKERS):
                if len(parts := [part for part in node.args[:3] if is_number(part)]) == 3:
                    day = "{:04}-{:02}-{:02}".format(*(part.value for part in parts))
                    yield self.literal(parts[0], parts[2], "date", day, "other", "")
            elif isinstance(node, ast.Assign) and isinstance(node.value, ast.List):
                text, name = ast.unparse(node.value), ast.unparse(node.targets[0])
                yield self.literal(node.value, node.value, "list", text, "named", name)
        for constant, (role, name) in found.items():
            kind = "number" if is_number(constant) else "string"
            text = "-" * (constant in signs) + str(constant.value)
            yield self.literal(signs.get(constant, constant), constant, kind, text, role, name)

    def keys(self) -> Iterator[list[str]]:
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Dict):
                keys = [key.value for key in node.keys if isinstance(key, ast.Constant)]
                yield [key for key in keys if isinstance(key, str) and key.isprintable()]

    def operators(self) -> Iterator[tuple[int, int]]:
        for node in ast.walk(self.tree):
            if isinstance(node, ast.BinOp) and (symbol := OPERATORS.get(type(node.op))):
                begin = self.data.index(symbol, self.span(node.left)[1])
                yield begin, begin + len(symbol)

    def undo_roundings(self) -> Iterator[tuple[int, int, str]]:
        """For each place that may round by accident, an edit after which it does not."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.FloorDiv):
                left = node.left if isinstance(node, ast.BinOp) else node.target
                slash = self.data.index(b"//", self.span(left)[1])
                yield slash, slash + 1, ""
            elif isinstance(node, ast.Call) and ast.unparse(node.func) == "int":
                if len(node.args) == 1 and not node.keywords:
                    yield *self.span(node.func), ""


def analyse(request: Any) -> Any:
    source = Source(request["source"])
    return {
        "literals": sorted(source.literals()),
        "keys": list(source.keys()),
        "operators": list(source.operators()),
        "undo_roundings": list(source.undo_roundings()),
    }


INERT_SYNTAX = (
    *(ast.Module, ast.Assign, ast.AugAssign, ast.Expr, ast.If, ast.For, ast.While, ast.Break),
    *(ast.Constant, ast.Name, ast.Tuple, ast.List, ast.Subscript, ast.Call, ast.expr_context),
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop),
)
INERT_BUILTINS = {
    "abs",
    "float",
    "int",
    "len",
    "max",
    "min",
    "pow",
    "print",
    "range",
    "round",
    "sum",
}
POWERFUL_NAMES = vars(builtins).keys() - INERT_BUILTINS | {"__builtins__"}


def inert(request: Any) -> Any:
    """Whether a program is plain arithmetic, which cannot reach anything that outlives its run."""
    return {
        "inert": all(
            isinstance(node, INERT_SYNTAX) and getattr(node, "id", "") not in POWERFUL_NAMES
            for node in ast.walk(ast.parse(request["source"]))
        )
    }


# Being the candidate


class Output(io.StringIO):
    def write(self, text: str) -> int:
        if self.tell() + len(text) > MAX_OUTPUT:
            raise OverflowError(f"the program printed more than {MAX_OUTPUT} characters")
        return super().write(text)


program: dict[str, Any] = {}


def run(request: Any) -> Any:
    if request["zone"]:
        os.putenv("TZ", request["zone"])
        time.tzset()
    program.clear()
    program["__name__"] = request["name"]
    sys.modules.setdefault(request["name"], sys.modules["__main__"])  # For dataclasses.
    with contextlib.redirect_stdout(Output()) as output:
        try:
            exec(compile(request["source"], "program", "exec", dont_inherit=True), program)
        except SystemExit as stop:
            if stop.code:
                raise
    return {"output": output.getvalue().encode(errors="replace").decode()}


def look_up(request: Any) -> Any:
    if request["name"] not in program:
        return {"missing": True}
    value = program[request["name"]]
    return {"function": True} if callable(value) else {"value": encode(value)}


def call(request: Any) -> Any:
    arguments, keywords = decode(request["arguments"])
    result = program[request["name"]](*arguments, **keywords)
    return {"value": encode(result), "arguments": encode(arguments)}


# Being the tests


class Candidate:
    """The program under test, in its own sandbox."""

    def __init__(self) -> None:
        self.uses = 0
        self.last_call = ""

    def ask(self, **request: Any) -> Any:
        reply = channel.exchange("relay " + json.dumps(request))
        if "error" in reply:
            kind = vars(builtins).get(str(reply["kind"]))
            # StopIteration would quietly end the loop that is checking it.
            if kind is StopIteration or not (
                isinstance(kind, type) and issubclass(kind, Exception)
            ):
                kind = RuntimeError
            raise kind(str(reply["error"]).partition(": ")[2])
        return reply

    def install(self, name: str, namespace: dict[str, Any]) -> bool:
        reply = self.ask(job="look_up", name=name)
        if "function" in reply:
            namespace[name] = lambda *arguments, **keywords: self.call(name, arguments, keywords)
        elif "value" in reply:
            namespace[name] = decode(reply["value"])
            self.uses += 1
        return "missing" not in reply

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self.uses += 1
        self.last_call = f"{name}({repr(list(arguments))[1:-1][:100]})"
        reply = self.ask(job="call", name=name, arguments=encode((arguments, keywords)))
        result = decode(reply["value"])
        self.last_call += f" returned {repr(result)[:100]}"
        # Only a function that returns nothing may work in place. Any other could change the
        # input from which the test is about to compute what it expects.
        if result is None:
            for ours, theirs in zip(arguments, decode(reply["arguments"]), strict=True):
                if isinstance(ours, list):
                    ours[:] = theirs
                elif isinstance(ours, dict | set):
                    ours.clear()
                    ours.update(theirs)
        return result


def is_stub(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef) and all(
        isinstance(line, ast.Pass | ast.Raise)
        or (isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant))
        for line in node.body
    )


def helpers_of(source: str) -> dict[str, Any]:
    """What `source` defines if it is Python, less the functions that it leaves empty."""
    namespace: dict[str, Any] = {"__name__": "__main__"}
    with contextlib.suppress(Exception):
        tree = ast.parse(source)
        tree.body = [node for node in tree.body if not is_stub(node)]
        exec(compile(tree, "helpers", "exec", dont_inherit=True), namespace)
    return namespace


def run_test(function: Callable[[], Any]) -> None:
    if (coroutine := function()) is not None and hasattr(coroutine, "send"):
        with contextlib.suppress(StopIteration):
            while True:
                coroutine.send(None)


def run_test_class(tests: type) -> None:
    unittest = sys.modules.get("unittest")
    if unittest and issubclass(tests, unittest.TestCase):
        unittest.defaultTestLoader.loadTestsFromTestCase(tests).debug()
    elif tests.__name__.startswith("Test"):
        for name in dir(tests):
            if name.startswith("test"):
                run_test(getattr(tests(), name))


def run_tests(request: Any, candidate: Candidate) -> None:
    tree = ast.parse(request["test"], "tests")
    namespace = helpers_of(request["helpers"])
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    own = {
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    }
    # The candidate supplies only names that would otherwise be undefined.
    for name in sorted(used - own - set(namespace) - set(vars(builtins))):
        if name not in sys.stdlib_module_names:
            with contextlib.suppress(TypeError):
                candidate.install(name, namespace)
    entry_point = request["entry_point"]
    if entry_point and not candidate.install(entry_point, namespace):
        raise NameError(f"the program does not define {entry_point}")
    function = namespace.get(entry_point)

    if "unittest" in used:  # Its main() would look for the classes in this file, and then exit.
        vars(__import__("unittest"))["main"] = lambda *_, **__: None
    exec(compile(tree, "tests", "exec", dont_inherit=True), namespace)
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            run_test_class(namespace[node.name])
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name not in used:
            if node.name == "check" and node.args.args:
                if function is None:
                    raise NameError("tests with check(candidate) need an entry_point")
                namespace["check"](function)
            elif node.name.startswith("test"):
                run_test(namespace[node.name])
    if not candidate.uses:
        raise RuntimeError("the tests never use the program")


def test(request: Any) -> Any:
    candidate = Candidate()
    try:
        run_tests(request, candidate)
    except BaseException as error:
        # An assertion's own message may hold the expected value, which a solver must not see.
        cause = "a test failed" if isinstance(error, AssertionError) else describe(error)
        return {"error": f"{cause}, after {candidate.last_call}" if candidate.last_call else cause}
    return {"passed": True}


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
    job.__name__: job for job in (analyse, inert, run, look_up, call, test)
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
# The real call is refused, as it names the host, but `platform` and `uuid` cannot do without one.
os.uname = lambda: os.uname_result(("Linux", "sandbox", "", "", ""))
for closed_database in sys.argv[1:]:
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
        line = json.dumps({"error": describe(error), "kind": type(error).__name__})
