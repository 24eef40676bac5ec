"""Packages that only some tests need, and that are not ours to commit."""

import subprocess
import sys

from conftest import ROOT


def unpacked(name, version):
    """The folder in build/ that holds a package's files. The first call downloads it."""
    folder = ROOT / "build" / "packages" / f"{name}-{version}"
    if not folder.exists():
        partial = folder.with_name(folder.name + ".partial")
        options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:", "--upgrade"]
        pip = [sys.executable, "-m", "pip", "install", *options, "--target", partial]
        subprocess.run([*pip, f"{name}=={version}"], check=True)
        partial.rename(folder)
    return folder
