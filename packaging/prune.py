"""prune.py ENVIRONMENT KVGRAFT: deletes from a conda environment all that kvgraft never opens.

The packages bring far more than their libraries: MKL alone, of which llama.cpp links only the
loader and we call nothing, is half of them.
"""

import re
import subprocess
import sys
from pathlib import Path

PROGRAMS = ["bin/python3", "bin/pdftotext", "bin/pdfimages"]
MODULES = ["lib/python3.*/lib-dynload/*.so", "lib/python3.*/site-packages/numpy/**/*.so"]
WITH_DEBUG_INFO = ["bin/python3", "lib/libstdc++.so.6"]
DATA = re.compile(
    r"lib/python3\.\d+/(?!site-packages/|config-|idlelib/|ensurepip/|lib2to3/|pydoc_data/)"
    r"|lib/python3\.\d+/site-packages/(numpy|sympy|mpmath|antlr4)(?!.*/tests/)"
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
    subprocess.run(["strip", "--strip-debug", "-o", stripped, binary], check=True)
    stripped.replace(binary)


def prune(environment: Path, kvgraft: Path) -> None:
    programs = [environment / program for program in PROGRAMS]
    modules = [module for pattern in MODULES for module in environment.glob(pattern)]
    libraries = libraries_of([kvgraft, *programs, *modules])
    used = {step for path in programs + libraries for step in with_targets(path)}
    for path in sorted(environment.rglob("*"), reverse=True):  # Each folder after its content.
        if path.is_dir() and not path.is_symlink():
            if not any(path.iterdir()):
                path.rmdir()
        elif path not in used and not DATA.match(str(path.relative_to(environment))):
            path.unlink()
    for binary in WITH_DEBUG_INFO:
        strip((environment / binary).resolve())


if __name__ == "__main__":
    prune(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
