"""The chat page, in headless Chromium."""

import json

import pytest
from actors import write_querier
from browser import CHROMIUM, Browser
from conftest import ROOT, tiny_model
from serving import Server, wait_until

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")

MARKUP = "<img src=x onerror=alert(1)>"
QUESTION = f"A crate holds 12 jars. How many jars are in 7 crates? {MARKUP}"
TASK = {"id": "jars", "question": QUESTION, "answer": 84, "program": "n = 7\nj = 12\nprint(n * j)"}
LAST = "article:last-child"


class Page(Browser):
    def visit(self, server):
        self.emulate(1280, 800)
        self.send("Page.navigate", url=server.url)
        self.text("#exactness")

    def say(self, message):
        """Sends a message by keyboard, and waits for the whole reply."""
        turns = self.count("article")
        assert self.evaluate("document.activeElement.id") == "question"
        self.type_line(message)
        self.text(f"article:nth-child({turns + 1}) footer > *")

    def count(self, selector):
        return self.evaluate(f"document.querySelectorAll({json.dumps(selector)}).length")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Page(tmp_path_factory.mktemp("profile")) as page:
        yield page


@pytest.fixture
def page(browser):
    browser.events.clear()
    yield browser
    assert browser.seen("Runtime.exceptionThrown") == []
    assert browser.evaluate("document.images.length") == 0
    urls = [sent["request"]["url"] for sent in browser.seen("Network.requestWillBeSent")]
    assert all(url.startswith((browser.evaluate("location.origin"), "data:")) for url in urls)
    browser.send("Page.navigate", url="about:blank")


@pytest.fixture
def server(tmp_path):
    flags = ["--allow-code", "-c", 512, "--embedder", tiny_model("embedder"), "--reranker", "none"]
    with Server(tmp_path / "store", *flags) as server:
        yield server


@pytest.fixture
def judging_server(tmp_path, yes_judge):
    with Server(tmp_path / "store", "-c", 4096, env=yes_judge) as server:
        yield server


def test_a_conversation_grafts_its_history_and_outlives_the_page(page, server):
    server.post("/v1/learn", tasks=[TASK])
    page.visit(server)
    page.say(QUESTION)
    shown = [page.text(f"{LAST} .{part}") for part in ("reply", "basis", "check", "source")]
    assert shown == ["84", "recalled", "✓ verified", "jars"]
    assert MARKUP in page.text(".question")

    page.click("#new")
    page.fill("#via", "alone")
    page.say("Tell me about the sea.")
    page.visit(server)
    wait_until(lambda: page.count("#conversations li") == 2)
    page.click("#conversations li:nth-child(2) button")
    assert page.text(f"{LAST} .reply") == "84"

    page.fill("#via", "alone")
    page.say("And in 8?")
    page.click("#new")
    page.fill("#via", "auto")
    page.say(QUESTION)
    page.fill("#via", "alone")
    page.say("And in 9?")
    grafted = int(page.text(f"{LAST} .costs summary").split()[0])
    assert grafted > len(server.post("/tokenize", content=QUESTION)["tokens"])
    assert "saved" in page.text(f"{LAST} .costs summary")
    page.screenshot(ROOT / "build" / "page.png")


def test_a_correction_answers_a_rewording_until_that_is_rejected(page, judging_server):
    server = judging_server
    answer, rewording = "Robin does, on **Fridays**.", "Who is it that waters the office plants?"
    page.visit(server)
    page.say("Who waters the office plants?")
    assert page.text(f"{LAST} .basis") == "model"
    page.click(f"{LAST} .correct")
    page.send("Input.insertText", text=answer)
    page.click(".correction .primary")
    assert page.text(f"{LAST} .verdict") == "Corrected by you"

    page.click("#new")
    page.say(rewording)
    assert page.text(f"{LAST} .basis") == "adapted"
    assert page.text(f"{LAST} .reply") == answer
    page.click(f"{LAST} .reject")
    page.text(f"{LAST} .verdict")
    assert server.post("/v1/ask", question=rewording, only_known=True)["basis"] == "none"


def test_an_answers_values_are_edited_and_run_again(page, server):
    server.post("/v1/learn", tasks=[TASK])
    page.visit(server)
    page.say(QUESTION.replace("7", "9"))
    assert "9 crates" in page.text(f"{LAST} .restated")
    page.fill(f"{LAST} .call [name=n]", "10")
    page.click(f"{LAST} .call button")
    wait_until(lambda: page.text(f"{LAST} .reply") == "120")
    assert "10 crates" in page.text(f"{LAST} .restated")
    page.screenshot(ROOT / "build" / "page-call.png")


def test_one_click_confirms(page, server):
    server.post("/v1/learn", tasks=[TASK])
    variant = QUESTION.replace("7", "9")
    page.visit(server)
    page.say(variant)
    page.click(f"{LAST} .confirm")
    assert page.text(f"{LAST} .verdict") == "Confirmed by you"
    known = server.post("/v1/ask", question=variant)
    assert (known["answer"], known["checked_by"]) == ("108", "person")


def test_a_dropped_table_is_queried_and_shown_as_a_table(page, tmp_path):
    sql = "SELECT shop, sum(amount) AS amount FROM sales GROUP BY shop"
    sales = tmp_path / "sales.csv"
    sales.write_text(f"shop,amount\n{MARKUP},$5\nnorth,$7\nnorth,$1\nTotal,$13\n")
    model = write_querier(tmp_path / "querier.gguf", sql)
    with Server(tmp_path / "store", "-m", model, "-c", 2048) as server:
        page.visit(server)
        page.choose_file("#files", sales)
        wait_until(lambda: "amount (numbers in $)" in page.text("#added"))
        page.on("#question", ".focus()")
        page.say("What is the amount of each shop?")
        cells = f"[...document.querySelectorAll('{LAST} :is(th, td)')].map((c) => c.textContent)"
        assert page.evaluate(cells) == ["shop", "amount", MARKUP, "5", "north", "8"]
        assert page.count(f"{LAST} th") == 2 and sql in page.text(f"{LAST} pre")
        assert "Left out as a total: line 5" in page.text(f"{LAST} .note")
        page.click(f"{LAST} .confirm")
        assert page.text(f"{LAST} .verdict") == "Confirmed by you"


def test_a_dropped_file_is_found_cited_and_removed(page, server, tmp_path):
    notes = tmp_path / "notes.md"
    sections = ["# Garden\n\nThe roses are cut back in March, before the first leaves."]
    notes.write_text("\n\n".join([*sections, "# Boiler\n\nThe boiler's reset code is 4471.\n"]))
    page.visit(server)
    for kind in "dragEnter", "dragOver", "drop":
        data = {"items": [], "files": [str(notes)], "dragOperationsMask": 1}
        page.send("Input.dispatchDragEvent", type=kind, x=600, y=300, data=data)
    assert page.text("#entries .title") == "notes.md"

    page.say("What is the boiler's reset code?")
    assert page.text(f"{LAST} .basis") == "document"
    assert page.text(f"{LAST} .quote") == "The boiler's reset code is 4471."
    page.click(f"{LAST} .source")
    assert page.text("#entry .cited mark") == "The boiler's reset code is 4471."
    page.press("Escape", 27)

    page.on("#query", ".focus()")
    page.type_line("roses in March")
    assert "roses" in page.text("#entries .excerpt")
    page.click("#entries button")
    page.evaluate("confirm = () => true")
    wait_until(lambda: page.text("#counts") == "1")
    assert "code is 4471" in page.evaluate("localStorage.chats")
    page.click("#remove")
    wait_until(lambda: "code is 4471" not in page.evaluate("localStorage.chats"))
    wait_until(lambda: page.text("#counts") == "0")
    # A measured time may hold these digits by chance.
    kept = json.loads(page.evaluate("localStorage.chats"), parse_float=lambda _: None)
    assert "4471" not in json.dumps(kept)


def test_conversations_go_with_the_stores_prompts(page, server):
    page.visit(server)
    page.fill("#via", "alone")
    page.say("Before the wipe")
    server.kvgraft("gc", "--prompts")
    page.click("#new")
    page.say("After the wipe")
    page.visit(server)
    wait_until(lambda: page.count("#conversations li") == 1)
    assert page.text("#conversations .title") == "After the wipe"
    assert "Before" not in page.evaluate("localStorage.chats")


def test_a_message_that_is_sent_while_the_page_loads_is_answered(page, server):
    hold = """{
        const real = fetch, released = new Promise((resolve) => (window.release = resolve));
        window.fetch = (...args) => (window.isHeld = true, released.then(() => real(...args)));
    }"""
    page.send("Page.enable")
    script = page.send("Page.addScriptToEvaluateOnNewDocument", source=hold)
    page.send("Page.navigate", url=server.url)
    wait_until(lambda: page.evaluate("window.isHeld"))
    page.send("Page.removeScriptToEvaluateOnNewDocument", **script)
    page.on("#question", ".focus()")
    page.type_line("Am I early?")
    page.evaluate("release()")
    assert page.text(f"{LAST} .basis") == "model"
    page.visit(server)
    assert page.text("#conversations .title") == "Am I early?"


def test_escape_stops_a_reply(page, tmp_path):
    with Server(tmp_path / "store", "--no-cache", "-c", 65536) as server:
        page.visit(server)
        page.fill("#via", "alone")
        page.type_line("word " * 10_000)
        wait_until(lambda: server.metric("requests_in_progress") == 1)
        page.press("Escape", 27)
        assert page.text(f"{LAST} footer > *") == "Stopped."
        server.wait_until_idle()
        assert page.evaluate("localStorage.length") == 0


def test_a_phone_shows_one_column_behind_a_key(page, tmp_path):
    with Server(tmp_path / "store", "--api-key", "sesame") as server:
        page.emulate(360, 640, "dark")
        page.send("Page.navigate", url=server.url)
        page.fill("#key", "sesame")
        page.click("#sign-in button")
        wait_until(lambda: page.evaluate("document.querySelector('#model').textContent"))
        assert not page.evaluate("document.querySelector('#library').checkVisibility()")
        page.click("#views [value=library]")
        assert page.text("#empty").startswith("Nothing yet")
        assert page.evaluate("document.documentElement.scrollWidth") == 360


MARKDOWN = {
    "a **b** *c* `d*e*`": "<p>a <strong>b</strong> <em>c</em> <code>d*e*</code></p>",
    "2*3*4, 2**3**4 and snake_case_name": "<p>2*3*4, 2**3**4 and snake_case_name</p>",
    MARKUP: "<p>&lt;img src=x onerror=alert(1)&gt;</p>",
    "[a](javascript:alert(1))": "<p>[a](javascript:alert(1))</p>",
    "```py\n# a\n\n  <b>": '<pre tabindex="0"># a\n\n  &lt;b&gt;</pre>',
    "3. a\n   - b\n4. c": (
        '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>'
    ),
    "|a|b|\n|-|-|\n||2|": (
        '<div class="table"><table><tr><th>a</th><th>b</th></tr><tr><td></td><td>2</td></tr>'
        "</table></div>"
    ),
}


def test_markdown_is_rendered_safely_and_reasoning_is_folded(page, server):
    def shown(text, part=".reply", field="innerHTML"):
        turn = json.dumps({"question": "q", "text": text, "reasoning": "Hm."})
        return page.evaluate(
            f"import('./page/turn.js').then(({{TurnView}}) =>"
            f" new TurnView({turn}).node.querySelector('{part}').{field})"
        )

    page.visit(server)
    assert {text: shown(text) for text in MARKDOWN} == MARKDOWN
    assert shown("![x](https://example.invalid/x.png)", ".reply p > *", "tagName") == "A"
    assert shown("> " * 10_000 + "deep", field="textContent").endswith("deep")
    assert shown("", "details.reasoning:not([open], [hidden]) p", "textContent") == "Hm."
