"""Runs a task's tests: apart from the program, where it cannot fake a pass, or beside it."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import sys
from collections.abc import Callable
from types import ModuleType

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
    to compute what it expects. So its changes to arguments wait until that comparison is made."""

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        first: Any = getattr(node, "left", None) if isinstance(node, ast.Compare) else None
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "").startswith("assert"):
            first = next(iter(node.args), None)
        if not isinstance(first, ast.Call):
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


def main_module(helpers: str) -> ModuleType:
    """With what `helpers` defines if it is Python, less the functions that it leaves empty."""
    module = sys.modules["__main__"] = ModuleType("__main__")
    with contextlib.suppress(Exception):
        tree = ast.parse(helpers)
        tree.body = [node for node in tree.body if not is_stub(node)]
        exec(compile(tree, "helpers", "exec", dont_inherit=True), vars(module))
    return module


def to_its_end(function: Callable[..., Any]) -> Callable[..., None]:
    """A test is run even if it is a coroutine or a generator, which a mere call would only make."""

    @functools.wraps(function)
    def run(*arguments: Any) -> None:
        if hasattr(steps := function(*arguments), "send"):
            with contextlib.suppress(StopIteration):
                while True:
                    steps.send(None)

    return run


def watch_unittest() -> list[Any]:
    """Returns a list that gets the result of each case that runs, whoever runs it."""
    import unittest

    def run(case: Any, result: Any = None) -> Any:
        name = case._testMethodName
        setattr(case, name, to_its_end(getattr(case, name)))
        results.append(plain_run(case, result) or result)
        return results[-1]

    results: list[Any] = []
    plain_run = unittest.TestCase.run
    unittest.TestCase.run = run  # type: ignore[method-assign,assignment]
    return results


def require_success(results: list[Any]) -> None:
    for result in results:
        if result.errors:
            raise RuntimeError(result.errors[0][1].strip().splitlines()[-1])
        assert result.wasSuccessful()


def names_used(tree: ast.Module) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def run_tests(tree: ast.Module, module: ModuleType, entry_point: str) -> None:
    """Runs the module, and then the tests that it only defines."""
    namespace = vars(module)
    before = dict(namespace)
    results = watch_unittest() if "unittest" in ast.dump(tree) else None
    try:
        exec(compile(tree, "tests", "exec", dont_inherit=True), namespace)
    except SystemExit as stop:
        require_success(results or [])
        assert not stop.code
    if results == []:
        import unittest

        result = unittest.TestResult()
        results.append(unittest.defaultTestLoader.loadTestsFromModule(module).run(result))
    require_success(results or [])

    used = names_used(tree)
    for name, test in list(namespace.items()):
        if not callable(test) or test is before.get(name):
            continue
        if isinstance(test, type):
            if name.startswith("Test") and not hasattr(test, "failureException"):
                for method in (method for method in dir(test) if method.startswith("test")):
                    to_its_end(getattr(test(), method))()
        elif name in used:
            continue
        elif name == "check" and test.__code__.co_argcount:
            if entry_point not in before:
                raise NameError("tests with check(candidate) need an entry_point")
            to_its_end(test)(before[entry_point])
        elif name.startswith("test") and getattr(test, "__module__", "") == "__main__":
            to_its_end(test)()


def run_apart(request: Any, candidate: Candidate) -> None:
    tree = ast.parse(request["test"], "tests")
    module = main_module(request["helpers"])
    namespace = vars(module)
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
    run_tests(ast.fix_missing_locations(Comparisons().visit(tree)), module, entry_point)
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


def test_beside(request: Any, program: ModuleType) -> Any:
    """As plain Python would run the two in one file."""
    program.__name__ = "__main__"
    sys.modules["__main__"] = program
    tree = ast.parse(request["test"], "tests")
    return verdict_of(lambda: run_tests(tree, program, request["entry_point"]))
