"""What the README and the manual claim."""

import re
import subprocess
import sys

import pytest
from conftest import BINARY, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_demo_prints_the_readmes_hash_on_the_default_model(kvgraft):
    environment = {k: v for k, v in kvgraft.env.items() if not k.startswith("KVGRAFT_")}
    if subprocess.run([BINARY, "pull"], env=environment).returncode != 0:
        pytest.skip("cannot download the default model")
    demo = [sys.executable, ROOT / "examples" / "demo.py", BINARY]
    output = subprocess.check_output(demo, env=environment, text=True)

    def hashes(text):
        return re.findall(r"logits (\w{64})", text)

    cold, grafted = hashes((ROOT / "README.md").read_text())
    assert hashes(output) == [cold, grafted] == [cold, cold]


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
