"""Whether two answers are equal in value. SymPy reads them, as LaTeX or as it prints them itself.

An answer may come from a program that wants to pass, so none is ever evaluated as Python.
"""

from __future__ import annotations

import ast
import operator
import re
from typing import Any

import sympy
from sympy.parsing.latex import parse_latex

CONSTANTS = {"pi": sympy.pi, "e": sympy.E, "E": sympy.E, "i": sympy.I, "I": sympy.I, "oo": sympy.oo}
FUNCTIONS = {"sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "factorial", "Abs"}
OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
# How people write what SymPy's reader would refuse or misread.
SPELLINGS = [
    ("π", r"\\pi "),
    ("[\u00d7\u00b7]", r"\\cdot "),
    ("\u2212", "-"),
    (r"√\(([^()]*)\)|√([\d.]+|\w)", r"\\sqrt{\1\2}"),
    (r"\\sqrt *(\w)", r"\\sqrt{\1}"),
    (r"\\[dt]?frac *(\d|\\pi\b|\{\d+\}) *(\d)", r"\\frac{\1}{\2}"),
    (r"(?<![\w.^])(\d+) *(\\[dt]?frac *\{+\d+\}+ *\{\d+\})", r"(\1+\2)"),  # A mixed number.
    (r"(?<!\d)\.(\d)", r"0.\1"),
]
DIGITS = 40
# As in values/numbers.cpp, for a number with a decimal point.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, FLOAT_NOISE = 1e-9, 1e-3, 1e-14


def from_python(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return sympy.Number(number)
        case ast.Name(id=name) if name in CONSTANTS or len(name) == 1:
            return sympy.Symbol(name)
        case ast.UnaryOp(op=sign, operand=operand):
            return OPERATORS[type(sign)](from_python(operand))
        case ast.BinOp(left=left, op=sign, right=right):
            return OPERATORS[type(sign)](from_python(left), from_python(right))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
            return getattr(sympy, name)(from_python(argument))
    raise ValueError("it is no expression")


def from_latex(text: str) -> Any:
    for spelling, plain in SPELLINGS:
        text = re.sub(spelling, plain, text)
    # The reader takes a word for a product of letters, and joins digits across a space.
    if re.search(r"(?<![\\a-zA-Z])[a-zA-Z]{3}|(?<![_^])\d[ ,]+\d", text):
        raise ValueError("it is no expression")
    return parse_latex(text, strict=True, backend="antlr")


def read(text: str) -> Any:
    try:
        value = from_python(ast.parse(text.replace("^", "**"), mode="eval").body)
    except (SyntaxError, ValueError, KeyError):
        value = from_latex(text)
    if not isinstance(value, sympy.Expr):
        raise ValueError("it is no expression")
    return value.subs({sympy.Symbol(name): CONSTANTS[name] for name in CONSTANTS}).doit()


def equal(expected: str, actual: str) -> bool:
    try:
        wanted, got = read(expected), read(actual)
    except ImportError:
        raise
    except Exception:
        return False
    if wanted.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo):
        return bool(wanted.is_extended_real and wanted == got)
    if wanted.is_number and got.is_number and (wanted.has(sympy.Float) or got.has(sympy.Float)):
        error, size = (abs(value.evalf(DIGITS)) for value in (wanted - got, wanted))
        noise = 0 if wanted.is_Integer else FLOAT_NOISE * size
        return bool(error <= RELATIVE_TOLERANCE * size and error <= max(ABSOLUTE_TOLERANCE, noise))
    return bool((wanted - got).equals(0))
