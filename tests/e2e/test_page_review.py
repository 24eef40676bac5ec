"""A team on the page, in headless Chromium. The screenshots go to build/."""

import pytest
from browser import CHROMIUM
from conftest import ROOT, TALK
from serving import Server, wait_until
from teamwork import OFFICE, POSTAGE, parcel, postage
from test_page import LAST, browser, page  # noqa: F401

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")

LOADED = "Page.loadEventFired"
KEYS = "asker::Bea:ask,expert::Ann,colleague::Carl"


class Team:
    def __init__(self, page, server, width):  # noqa: F811
        self.page, self.server, self.width = page, server, width

    def be(self, key):
        """Opens the page as another person."""
        page = self.page  # noqa: F811
        if page.evaluate("document.body?.dataset.role"):
            loads = len(page.seen(LOADED))
            page.send("Runtime.evaluate", expression="document.querySelector('#who').click()")
            wait_until(lambda: page.send("Browser.getVersion") and len(page.seen(LOADED)) > loads)
        else:
            page.send("Page.enable")
            page.emulate(self.width, 800)
            page.send("Page.navigate", url=self.server.url)
        page.fill("#key", key)
        page.click("#sign-in button")
        page.text("#who")
        wait_until(lambda: page.evaluate("document.activeElement.id") == "question")

    def ask(self, question):
        """In a new conversation, of the library only."""
        self.page.evaluate("document.querySelector('#new').click()")
        self.page.fill("#via", "known")
        self.page.say(question)
        return self.page.text(f"{LAST} .reply")

    def show(self, view):
        self.page.evaluate(f"document.querySelector('#views [value={view}]').click()")

    def look(self, name):
        assert self.page.evaluate("document.documentElement.scrollWidth") <= self.width
        self.page.screenshot(ROOT / "build" / f"team-{self.width}-{name}.png")


@pytest.fixture
def server(tmp_path, talker):
    with Server(tmp_path / "store", "--allow-code", "--api-key", KEYS, env=talker) as server:
        yield server


@pytest.mark.parametrize("width", [1280, 360])
def test_a_miss_is_answered_then_spoiled_and_then_mended(page, server, width):  # noqa: F811
    team = Team(page, server, width)
    team.be("asker")
    assert {team.ask(q) for q in (POSTAGE, parcel(7), OFFICE)} == {
        "No deposit answers this question."
    }
    assert not page.evaluate("document.querySelector('#views [value=review]').checkVisibility()")
    team.look("1-unanswered")

    team.be("expert")
    page.click("#views [value=review]")
    assert page.text("#waiting h3") == POSTAGE and "asked 2 times" in page.text("#waiting li")
    page.click("#waiting .answer")
    page.fill("#waiting select", "program")
    page.send("Input.insertText", text=postage()["program"])
    team.look("2-review")
    page.click("#waiting .primary")
    assert "{weight}" in page.text("#decided")
    wait_until(lambda: page.text("#waiting h3") == OFFICE)

    team.be("asker")
    assert team.ask(parcel(3)) == "11" and page.text(f"{LAST} .attested") == "Ann (person)"
    team.look("3-rebound")

    team.be("colleague")
    team.ask(POSTAGE)
    page.click(f"{LAST} .correct")
    page.send("Input.insertText", text="It is free.")
    page.click(".correction .primary")
    assert page.text(f"{LAST} .verdict") == "Corrected by you"
    assert "contradicts Carl's answer" in team.ask(parcel(3))

    team.be("expert")
    page.click("#views [value=review]")
    page.text("#waiting .conflict")
    team.look("4-conflict")
    page.click("#waiting li:has(.conflict) .source")
    assert [page.text(f".changes {part}") for part in ("del", "ins")] == ["29", "It is free."]
    page.on(".changes", ".scrollIntoView()")
    team.look("5-history")
    page.click(".changes .undo")
    wait_until(lambda: page.text(".changes .action") == "undone")
    page.press("Escape", 27)
    wait_until(lambda: page.count("#waiting .conflict") == 0)

    team.be("asker")
    assert [team.ask(parcel(weight)) for weight in (12, 3)] == ["29", "11"]
    team.show("library")
    wait_until(lambda: page.text("#share-now") == "50%")
    assert page.text("#entries .quiet") == "4 uses"
    team.look("6-library")


def test_typing_goes_on_while_the_list_is_read_again(page, server):  # noqa: F811
    team = Team(page, server, 1280)
    team.be("expert")
    team.ask(OFFICE)
    page.click("#views [value=review]")
    page.click("#waiting .answer")
    page.send("Input.insertText", text="From nine")
    server.post("/v1/ask", headers={"X-Api-Key": "asker"}, question=POSTAGE, only_known=True)
    page.click("#views [value=review]")
    wait_until(lambda: page.count("#waiting li") == 2)
    page.send("Input.insertText", text=" to five.")
    assert page.on("#waiting textarea", ".value") == "From nine to five."


def test_an_askers_text_waits_and_is_then_shown_as_it_was_typed(page, server):  # noqa: F811
    team, typed = Team(page, server, 1280), "\\\\server\\share\\_old_\n> 100 <b>*x*</b>"
    team.be("asker")
    team.ask(OFFICE)
    page.click(f"{LAST} .correct")
    page.send("Input.insertText", text=typed)
    page.click(".correction .primary")
    assert page.text(f"{LAST} .verdict") == "Sent for review"
    team.ask("Your hours, please?")
    team.ask("Who is Ida?")

    team.be("expert")
    page.click("#views [value=review]")
    assert page.text("#waiting .given") == typed
    page.click("#waiting .confirm")
    wait_until(lambda: page.count("#waiting li") == 2)
    page.click("#waiting .solve")
    assert page.text("#waiting .given") == TALK
    page.click("#waiting li:has(.proposed) .dismiss")
    wait_until(lambda: page.count("#waiting .proposed") == 0)
    page.click("#waiting .dismiss")
    wait_until(lambda: page.count("#waiting li") == 1)
    page.click("#waiting .point")
    entry = server.call("GET", "/v1/knowledge", headers={"X-Api-Key": "asker"})["data"][0]["id"]
    page.fill("#waiting [name=as]", entry)
    page.click("#waiting .primary")
    page.text("#none-waiting")
    assert team.ask("Your hours, please?") == typed


def test_confirm_means_that_very_turn_under_a_question_that_stands_alone(page, server):  # noqa: F811
    team, whole = Team(page, server, 1280), "How much does the Pro plan cost?"
    team.be("expert")
    page.say(OFFICE)
    page.say("How much does it cost?")
    server.post("/v1/ask", headers={"X-Api-Key": "asker"}, question=OFFICE, only_known=True)
    page.click("article .confirm")
    page.text("article .verdict")
    page.click(f"{LAST} .confirm")
    page.type_line(whole)
    page.text(f"{LAST} .verdict")
    answers = [team.ask(question) for question in (OFFICE, whole, "How much does it cost?")]
    assert answers == [TALK, TALK, "No deposit answers this question."]
