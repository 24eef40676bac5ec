"""What the README and the manual claim."""

import re
import subprocess
import sys

import pytest
from conftest import BINARY, ROOT

sys.path.insert(0, str(ROOT / "examples"))
import demo

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_demos_model_gives_the_readmes_hash(kvgraft):
    kvgraft.env["KVGRAFT_MODEL"] = demo.MODEL
    if subprocess.run([BINARY, "pull"], env=kvgraft.env).returncode != 0:
        pytest.skip("cannot download the demo's model")
    text = (demo.EXAMPLES / "handbook.md").read_text() + demo.ENDING
    logits = kvgraft.json(*demo.RUN, "--no-cache", stdin=text)["logits_sha256"]
    assert re.findall(r"logits (\w{64})", (ROOT / "README.md").read_text()) == [logits, logits]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
