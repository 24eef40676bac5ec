"""Values on their way between the sandbox of the tests and that of the program."""

from __future__ import annotations

import operator

TYPE_CHECKING = False
if TYPE_CHECKING:  # Importing typing would add a fifth to the start-up time.
    from typing import Any

MUTABLE: dict[str, Any] = {kind.__name__: kind for kind in (list, set, dict, bytearray)}
FROZEN: dict[str, Any] = {kind.__name__: kind for kind in (tuple, frozenset)}


class Heap:
    """One side's mutable containers in one call. Both sides number them alike, so that what is
    one object here is one object there, and a change on one side can be made on the other."""

    def __init__(self) -> None:
        self.containers: list[Any] = []
        self.numbers: dict[int, int] = {}

    def pack(self, value: Any) -> Any:
        """The value, and what each container holds now."""
        root = self.encode(value)
        contents = []
        for container in self.containers:  # It grows as further ones are found.
            kind = next(name for name, kind in MUTABLE.items() if isinstance(container, kind))
            items = container.items() if kind == "dict" else container
            contents.append([kind, [self.encode(item) for item in items]])
        return [root, contents]

    def unpack(self, data: Any) -> tuple[Any, list[tuple[Any, Any]]]:
        """The value, and the new items of each container that this side had before."""
        root, contents = data
        known = len(self.containers)
        for kind, _ in contents[known:]:
            self.number(MUTABLE[kind]())
        changes = [
            (container, [self.decode(item) for item in items])
            for container, (_, items) in zip(self.containers, contents, strict=True)
        ]
        refill(changes[known:])
        return self.decode(root), changes[:known]

    def number(self, container: Any) -> int:
        if id(container) not in self.numbers:
            self.numbers[id(container)] = len(self.containers)
            self.containers.append(container)
        return self.numbers[id(container)]

    def encode(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | float | str):
            return value
        if isinstance(value, tuple(MUTABLE.values())):
            return ["container", self.number(value)]
        if type(value).__module__ == "numpy":
            if value.shape and not value.dtype.hasobject:
                return ["array", [value.tobytes().hex(), value.dtype.str, value.shape]]
            return self.encode(value.tolist())
        if hasattr(value, "__index__"):
            return ["int", hex(operator.index(value))]
        if isinstance(value, bytes):
            return ["bytes", value.hex()]
        if isinstance(value, complex):
            return ["complex", [value.real, value.imag]]
        for name, kind in FROZEN.items():
            if isinstance(value, kind):
                return [name, [self.encode(item) for item in value]]
        name = type(value).__name__
        raise TypeError(f"only plain data passes between tests and program, not {name}")

    def decode(self, data: Any) -> Any:
        if not isinstance(data, list):
            return data
        kind, content = data
        if kind == "container":
            return self.containers[content]
        if kind == "array":
            import numpy

            return numpy.frombuffer(bytearray.fromhex(content[0]), content[1]).reshape(content[2])
        if kind == "int":
            return int(content, 16)
        if kind == "bytes":
            return bytes.fromhex(content)
        if kind == "complex":
            return complex(*content)
        return FROZEN[kind](map(self.decode, content))


def refill(changes: list[tuple[Any, Any]]) -> None:
    for container, items in changes:
        if isinstance(container, list | bytearray):
            container[:] = items
        else:
            now = dict(items) if isinstance(container, dict) else items
            container.clear()
            container.update(now)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")[:300]
