"""Runs a task's tests: apart from the program, where it cannot fake a pass, or beside it."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import sys
from collections.abc import Callable

from plain_data import Heap, describe, refill

TYPE_CHECKING = False
if TYPE_CHECKING:  # Importing typing would add a fifth to the start-up time.
    from typing import Any


class Candidate:
    """The program under test, in its own sandbox, which `relay` reaches."""

    def __init__(self, relay: Callable[[Any], Any]) -> None:
        self.relay = relay
        self.uses = 0
        self.last_call = ""
        self.is_comparing = False
        self.held_back: list[tuple[Any, Any]] = []

    def ask(self, **request: Any) -> Any:
        reply = self.relay(request)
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
            namespace[name] = Heap().unpack(reply["value"])[0]
            self.uses += 1
        return "missing" not in reply

    def call(self, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self.catch_up(self.is_comparing)
        self.uses += 1
        self.last_call = f"{name}({repr(list(arguments))[1:-1][:100]})"
        heap = Heap()
        request = heap.pack((arguments, keywords))
        given = set(heap.numbers)
        reply = self.ask(job="call", name=name, arguments=request)
        result, self.held_back = heap.unpack(reply["value"])
        if not self.is_comparing or result is None or id(result) in given:
            self.catch_up(self.is_comparing)
        self.last_call += f" returned {repr(result)[:100]}"
        return result

    def catch_up(self, is_comparing: bool, passed_on: Any = None) -> Any:
        """Makes the changes to the last call's arguments that the program made to its own."""
        refill(self.held_back)
        self.held_back, self.is_comparing = [], is_comparing
        return passed_on


class Comparisons(ast.NodeTransformer):
    """In `f(xs) == sorted(xs)`, the program must not spoil the input from which the test is about
    to compute what it expects. So its changes to arguments wait until a comparison is made."""

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        name = getattr(getattr(node, "func", None), "attr", "")
        if not isinstance(node, ast.Compare) and not name.startswith("assert"):
            return node
        around: Any = ast.parse("__catch_up__(__catch_up__(True, False), ...)", mode="eval").body
        around.args[1] = node
        return around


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


def to_its_end(function: Callable[..., Any]) -> Callable[..., None]:
    """A test is run even if it is a coroutine or a generator, which a mere call would only make."""

    @functools.wraps(function)
    def run(*arguments: Any) -> None:
        if hasattr(steps := function(*arguments), "send"):
            with contextlib.suppress(StopIteration):
                while True:
                    steps.send(None)

    return run


def run_test_class(tests: type) -> None:
    unittest = sys.modules.get("unittest")
    names = [n for n in dir(tests) if n.startswith("test") and callable(getattr(tests, n))]
    if not (unittest and issubclass(tests, unittest.TestCase)):
        for name in names if tests.__name__.startswith("Test") else []:
            to_its_end(getattr(tests(), name))()
        return
    errors = []

    class Result(unittest.TestResult):  # type: ignore[name-defined,misc]
        def _exc_info_to_string(self, error: Any, _: Any) -> str:
            errors.append(error[1])
            return ""

    for name in names:
        setattr(tests, name, to_its_end(getattr(tests, name)))
    result = Result()
    result.failfast = True
    unittest.defaultTestLoader.loadTestsFromTestCase(tests).run(result)
    if not result.wasSuccessful():
        raise errors[-1] if result.errors else AssertionError


def names_used(tree: ast.Module) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def run_tests(tree: ast.Module, namespace: dict[str, Any], entry_point: str) -> None:
    """Runs the module, and then the tests that it only defines."""
    used = names_used(tree)
    function = namespace.get(entry_point)
    if "unittest" in ast.dump(tree):  # Its main() would look for the classes in this file.
        vars(__import__("unittest"))["main"] = lambda *_, **__: None
    exec(compile(tree, "tests", "exec", dont_inherit=True), namespace)
    for node in tree.body:
        if isinstance(node, ast.ClassDef):
            run_test_class(namespace[node.name])
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name not in used:
            if node.name == "check" and node.args.args:
                if function is None:
                    raise NameError("tests with check(candidate) need an entry_point")
                to_its_end(namespace["check"])(function)
            elif node.name.startswith("test"):
                to_its_end(namespace[node.name])()


def run_apart(request: Any, candidate: Candidate) -> None:
    tree = ast.parse(request["test"], "tests")
    namespace = helpers_of(request["helpers"])
    own = {
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(tree)
        if isinstance(node, ast.arg)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    }
    # The candidate supplies only names that would otherwise be undefined.
    for name in sorted(names_used(tree) - own - set(namespace) - set(vars(builtins))):
        if name not in sys.stdlib_module_names:
            with contextlib.suppress(TypeError):
                candidate.install(name, namespace)
    entry_point = request["entry_point"]
    if entry_point and not candidate.install(entry_point, namespace):
        raise NameError(f"the program does not define {entry_point}")
    namespace["__catch_up__"] = candidate.catch_up
    run_tests(ast.fix_missing_locations(Comparisons().visit(tree)), namespace, entry_point)
    if not candidate.uses:
        raise RuntimeError("the tests never use the program")


def verdict_of(run: Callable[[], None], after: Callable[[], str] = str) -> Any:
    try:
        run()
    except BaseException as error:
        cause = "a test failed" if isinstance(error, AssertionError) else describe(error)
        return {
            "error": f"{cause}, after {after()}" if after() else cause,
            "kind": type(error).__name__,
        }
    return {"passed": True}


def test_apart(request: Any, relay: Callable[[Any], Any]) -> Any:
    candidate = Candidate(relay)
    return verdict_of(lambda: run_apart(request, candidate), lambda: candidate.last_call)


def test_beside(request: Any, program: dict[str, Any]) -> Any:
    """As plain Python would run the two in one file."""
    program["__name__"] = "__main__"
    tree = ast.parse(request["test"], "tests")
    return verdict_of(lambda: run_tests(tree, program, request["entry_point"]))
