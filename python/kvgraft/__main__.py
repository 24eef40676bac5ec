"""The `kvgraft` command of the wheel, which hands its process over to the real one."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited.
    os.execv(Path(__file__).parent / "bin" / "kvgraft", ["kvgraft", *sys.argv[1:]])


if __name__ == "__main__":
    main()
