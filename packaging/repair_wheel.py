"""repair_wheel.py ARGUMENT...: `auditwheel repair`, which here bundles the C++ runtime too.

manylinux counts libstdc++ as the system's, but conda-forge's llama.cpp needs a newer one than most
systems have, and auditwheel has no flag for that.
"""

import json
import sys
import tempfile
from pathlib import Path

from auditwheel import policy, repair
from auditwheel.libc import Libc
from auditwheel.main import main
from auditwheel.patcher import ElfPatcher
from auditwheel.repair import copylib
from elftools.elf.elffile import ELFFile

RUNTIME = ["libstdc++.so.6", "libgcc_s.so.1"]
RUNTIME_VERSIONS = ["GLIBCXX", "CXXABI", "GCC"]
WEAK, UNIQUE = 2, 10


def write_policies_without_runtime(path: Path) -> None:
    policies = json.loads(policy._POLICY_JSON_MAP[Libc.GLIBC].read_text())
    for each in policies:
        each["lib_whitelist"] = [name for name in each["lib_whitelist"] if name not in RUNTIME]
        for versions in each["symbol_versions"].values():
            for name in RUNTIME_VERSIONS:
                versions.pop(name, None)
    path.write_text(json.dumps(policies))
    policy._POLICY_JSON_MAP[Libc.GLIBC] = path


def weaken_unique_symbols(library: Path) -> None:
    """The loader shares a unique symbol with any other libstdc++ in the process, such as NumPy's,
    and two releases that share some of their state corrupt each other's locales."""
    with library.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym").header
    content = bytearray(library.read_bytes())
    for info in range(table.sh_offset + 4, table.sh_offset + table.sh_size, table.sh_entsize):
        if content[info] >> 4 == UNIQUE:
            content[info] = WEAK << 4 | content[info] & 15
    library.write_bytes(content)


def copy_and_weaken(source: Path, folder: Path, patcher: ElfPatcher) -> tuple[str, Path]:
    name, copy = copylib(source, folder, patcher)
    weaken_unique_symbols(copy)
    return name, copy


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_policies_without_runtime(Path(scratch) / "policies.json")
        repair.copylib = copy_and_weaken
        sys.argv.insert(1, "repair")
        sys.exit(main())
