"""Reads a program without running it."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator

TYPE_CHECKING = False
if TYPE_CHECKING:  # Importing typing would add a fifth to the start-up time.
    from typing import Any, TypeGuard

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


def analyse(text: str) -> Any:
    source = Source(text)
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


def is_inert(text: str) -> bool:
    """Whether a program is plain arithmetic, which cannot reach anything that outlives its run."""
    return all(
        isinstance(node, INERT_SYNTAX) and getattr(node, "id", "") not in POWERFUL_NAMES
        for node in ast.walk(ast.parse(text))
    )
