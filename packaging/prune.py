"""prune.py ENVIRONMENT KVGRAFT: deletes from a conda environment all that kvgraft never opens.

The packages bring far more than their libraries: MKL alone, of which llama.cpp links only the
loader and we call nothing, is half of them.
"""

import re
import subprocess
import sys
from pathlib import Path

PROGRAMS = ["bin/python3", "bin/pdftotext", "bin/pdfimages"]
STATIC_PROGRAMS = ["bin/pandoc"]  # ldd fails on these.
MODULES = ["lib/python3.*/lib-dynload/*.so", "lib/python3.*/site-packages/numpy/**/*.so"]
UNUSED_MODULES = ("_test", "_tkinter")
DATA = re.compile(
    r"lib/python3\.\d+/(?!site-packages/|config-|idlelib/|ensurepip/|lib2to3/|pydoc_data/)"
    r"|lib/python3\.\d+/site-packages/(numpy|sympy|mpmath|antlr4)(?!.*(/tests/|\.(pyi|h|a)$))"
    r"|share/(zoneinfo|poppler|licenses|cmake/nlohmann_json)/|include/nlohmann/|ssl/"
)


def with_targets(path: Path) -> set[Path]:
    """The path, and each step of the way if it is a link."""
    path = path.parent.resolve() / path.name
    return {path} | (with_targets(path.parent / path.readlink()) if path.is_symlink() else set())


def libraries_of(binaries: list[Path]) -> list[Path]:
    listing = subprocess.check_output(["ldd", *binaries], text=True)
    return [Path(path) for path in re.findall(r"=> (/.*) \(0x", listing)]


def strip(binary: Path) -> None:
    # Not in place: the file is a hard link into conda's package cache.
    stripped = binary.with_suffix(".stripped")
    subprocess.run(["strip", "--strip-unneeded", "-o", stripped, binary], check=True)
    stripped.replace(binary)


def keep_bytecode_alone(package: Path, python: Path) -> None:
    """Without its source and its docstrings, a package takes a third of the room."""
    subprocess.run([python, "-m", "compileall", "-q", "-b", "-o2", package], check=True)
    for path in [*package.rglob("*.py"), *package.rglob("__pycache__/*")]:
        path.unlink()


def prune(environment: Path, kvgraft: Path) -> None:
    programs = [environment / program for program in PROGRAMS]
    found = {module.resolve() for pattern in MODULES for module in environment.glob(pattern)}
    modules = [module for module in found if not module.name.startswith(UNUSED_MODULES)]
    for module in found.difference(modules):
        module.unlink()
    libraries = libraries_of([kvgraft, *programs, *modules])
    programs += [environment / program for program in STATIC_PROGRAMS]
    used = {step for path in programs + libraries for step in with_targets(path)}
    for path in sorted(environment.rglob("*"), reverse=True):  # Each folder after its content.
        if path.is_dir() and not path.is_symlink():
            if not any(path.iterdir()):
                path.rmdir()
        elif path not in used and not DATA.match(str(path.relative_to(environment))):
            path.unlink()
    for binary in {path.resolve() for path in programs + libraries + modules if path.exists()}:
        if binary.is_relative_to(environment):
            strip(binary)
    for package in environment.glob("lib/python3.*/site-packages/sympy"):
        keep_bytecode_alone(package, programs[0])


if __name__ == "__main__":
    prune(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
