"""check_skips.py FOLDER: names each test that the JUnit reports there show as skipped.

Only the lack of hardware excuses a skip, and only on a machine that does lack it.
"""

import sys
from pathlib import Path
from xml.etree import ElementTree

CPU = set(Path("/proc/cpuinfo").read_text().split())
AVX512 = {"avx512f", "avx512vl", "avx512dq", "avx512bw", "avx512cd"}
OPENCL_DRIVERS = [path.name for path in Path("/etc/OpenCL/vendors").glob("*.icd")]
HAS_GPU = any(Path("/dev").glob("dri/renderD*")) or Path("/dev/nvidia0").exists()

# Whether this machine has what a skip's message says that the test needs.
HARDWARE = {
    "needs avx2": {"avx2", "fma", "f16c", "bmi2"} <= CPU,
    "needs avx512": AVX512 <= CPU,
    "needs avx-vnni": "avx_vnni" in CPU,
    "needs skylake": AVX512 <= CPU,
    "needs cascadelake": AVX512 | {"avx512_vnni"} <= CPU,
    "needs neon": "asimd" in CPU,
    "needs a GPU for Vulkan": HAS_GPU,
    "needs a GPU for cuda": Path("/dev/nvidia0").exists(),
    "needs a GPU for opencl": HAS_GPU and any("pocl" not in name for name in OPENCL_DRIVERS),
}


def skips(folder):
    """The names of the skipped tests, by the last line of their message."""
    reports = sorted(folder.glob("*.xml"))
    if not reports:
        sys.exit(f"there is no report in {folder}")
    found = {}
    for case in (case for path in reports for case in ElementTree.parse(path).iter("testcase")):
        if (skip := case.find("skipped")) is not None:
            reason = skip.get("message").strip().rpartition("\n")[2]
            found.setdefault(reason, []).append(case.get("name"))
    return found


if __name__ == "__main__":
    unexcused = []
    for reason, tests in skips(Path(sys.argv[1])).items():
        print(f"skipped, as it {reason}: {tests[0]} and {len(tests) - 1} more")
        if HARDWARE.get(reason, True):
            unexcused.append(reason)
    if unexcused:
        sys.exit(f"This machine should have run the tests that say: {'; '.join(unexcused)}")
