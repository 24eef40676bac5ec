"""The kernels' golden hashes on Arm: cross-compiled, and run under emulation."""

import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"


@pytest.mark.skipif(
    not (shutil.which(COMPILER) and shutil.which(EMULATOR)),
    reason="needs Debian's g++-aarch64-linux-gnu and qemu-user",
)
@pytest.mark.parametrize("cpu", ["armv8-a", "armv8.2-a+dotprod"])
def test_neon_gives_the_golden_hashes(cpu, tmp_path):
    (tmp_path / "hwy").symlink_to(f"{sys.prefix}/include/hwy")
    kernels = [path for path in ROOT.glob("src/kernels/*.cpp") if path.name != "isa.cpp"]
    flags = f"-std=c++20 -O1 -ffp-contract=off -march={cpu} -static -DHWY_COMPILE_ONLY_STATIC"
    includes = [f"-I{folder}" for folder in (tmp_path, ROOT / "src", ROOT / "tests")]
    main = ROOT / "tests/tools/print_kernel_hashes.cpp"
    program = tmp_path / "hashes"
    subprocess.run([COMPILER, *flags.split(), *includes, main, *kernels, "-o", program], check=True)

    hashes = subprocess.check_output([EMULATOR, program], text=True)
    assert hashes == (ROOT / "tests/fixtures/kernel_hashes.txt").read_text()
