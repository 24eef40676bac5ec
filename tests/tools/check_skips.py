"""check_skips.py FOLDER: fails if the JUnit reports there show a skip that is not listed here."""

import sys
from pathlib import Path
from xml.etree import ElementTree

ALLOWED = {
    "OnAGpuFromDisk": "needs a GPU; test_run.py runs it on a software driver",
    "test_the_committed_run_replays": "takes minutes; KVGRAFT_TEST_LONG=1 runs it",
}


def unexpected_skips(folder):
    reports = sorted(folder.glob("*.xml"))
    if not reports:
        sys.exit(f"there is no report in {folder}")
    return [
        f"{case.get('classname')}.{case.get('name')}: {skip.get('message')}"
        for report in reports
        for case in ElementTree.parse(report).iter("testcase")
        if (skip := case.find("skipped")) is not None
        and case.get("name").split("/")[0] not in ALLOWED
    ]


if __name__ == "__main__":
    if skips := unexpected_skips(Path(sys.argv[1])):
        sys.exit("\n".join(["These tests were skipped:", *skips]))
