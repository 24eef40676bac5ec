"""The web page, in headless Chromium."""

import pytest
from browser import CHROMIUM, Browser
from conftest import ROOT
from serving import Server, wait_until

MARKUP = "<img src=x onerror=alert(1)>"
QUESTION = f"A crate holds 12 jars. How many jars are in 7 crates? {MARKUP}"
TASK = {"id": "jars", "question": QUESTION, "answer": 84, "program": "n = 7\nj = 12\nprint(n * j)"}


@pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")
def test_a_visit(tmp_path):
    def ask(question):
        page.fill("#question", question)
        page.click("#submit:enabled")
        return page.text("#tokens .legend").split()[::2]

    flags = ["--allow-code", "--api-key", "sesame"]
    with Server(tmp_path / "store", *flags) as server, Browser(tmp_path / "profile") as page:
        server.http.headers["Authorization"] = "Bearer sesame"
        server.post("/v1/learn", tasks=[TASK])
        page.send("Page.navigate", url=server.url)
        page.fill("#key", "sesame")
        page.click("#sign-in button")
        assert page.text("#entries .title").startswith("A crate holds")

        assert ask(QUESTION) == ["0", "0", "0"]
        shown = [page.text(part) for part in ("#reply", "#basis", "#verified", "#source-name")]
        assert shown == ["84", "recalled", "✓ verified", "jars"]
        assert MARKUP in page.text("#source-text")

        notes = tmp_path / "notes.md"
        notes.write_text("# Boiler\n\nThe boiler's reset code is 4471.\n")
        page.choose_file("#files", notes)
        assert page.text("#entries li:nth-child(2) .title") == "notes.md"
        grafted, computed, _ = map(int, ask("What is the boiler's reset code?"))
        assert page.text("#basis") == "document"
        widths = [
            page.on(f"#tokens .bar .{part}", ".offsetWidth") for part in ("grafted", "computed")
        ]
        assert widths[0] / widths[1] == pytest.approx(grafted / computed, rel=0.1)
        saved = server.call("GET", "/v1/status")["grafted_tokens"]
        wait_until(lambda: page.text("#saved") == f"{saved:,}")
        assert saved >= grafted > 0
        page.screenshot(ROOT / "build" / "page.png")

        page.click("#entries button")
        assert MARKUP in page.text("#entry-body")
        assert page.evaluate("document.images.length") == 0
        page.evaluate("confirm = () => true")
        page.click("#remove")
        wait_until(lambda: page.text("#counts") == "1")
        server.call("GET", "/v1/knowledge/jars", 404)

        assert page.seen("Runtime.exceptionThrown") == []
        assert all("401" in entry["entry"]["text"] for entry in page.seen("Log.entryAdded"))
        urls = [sent["request"]["url"] for sent in page.seen("Network.requestWillBeSent")]
        assert all(url.startswith((server.url, "data:")) for url in urls)
