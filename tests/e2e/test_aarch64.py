"""The kernels' golden hashes on Arm: cross-compiled, and run under emulation."""

import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"
# The emulator's trace has its encoding, but not its name.
SDOT = re.compile(r":  4e[89].9[4-7].. ")


@pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)),
    reason="needs Debian's g++-aarch64-linux-gnu and qemu-user",
)
def test_neon_gives_the_golden_hashes_with_and_without_dot_products(tmp_path):
    (tmp_path / "hwy").symlink_to(f"{sys.prefix}/include/hwy")
    kernels = [path for path in ROOT.glob("src/kernels/*.cpp") if path.name != "isa.cpp"]
    flags = "-std=c++20 -O1 -ffp-contract=off -march=armv8-a -static -DHWY_COMPILE_ONLY_STATIC"
    includes = [f"-I{folder}" for folder in (tmp_path, ROOT / "src", ROOT / "tests")]
    main = ROOT / "tests/tools/print_kernel_hashes.cpp"
    program = tmp_path / "hashes"
    subprocess.run([COMPILER, *flags.split(), *includes, main, *kernels, "-o", program], check=True)

    # Neither core has bfloat16, and the first has no `sdot`.
    for cpu, has_dots in [("cortex-a53", False), ("cortex-a76", True)]:
        trace = tmp_path / f"{cpu}.log"
        command = [EMULATOR, "-cpu", cpu, "-d", "in_asm", "-D", trace, program]
        hashes = subprocess.check_output(command, text=True)
        assert hashes == (ROOT / "tests/fixtures/kernel_hashes.txt").read_text()
        assert bool(SDOT.search(trace.read_text())) == has_dots
