"""`kvgraft chat`, from a pipe and at a terminal."""

import json
import os
import pty
import select
import subprocess
import termios
from contextlib import contextmanager

from conftest import BINARY
from stores import PROMPT, is_grafted, learn, run, snapshot, task, traces


def chat(kvgraft, *lines, flags=(), **options):
    return kvgraft.lines("chat", "-n", 4, *flags, stdin="\n".join(lines) + "\n", **options)


def turns(kvgraft):
    """How many each saved chat has, by its name or else its number."""
    return {c["name"] or c["number"]: c["turns"] for c in kvgraft.lines("chat", "--list")}


def test_a_resumed_conversation_computes_only_the_new_turn(kvgraft):
    whole = chat(kvgraft, PROMPT, "", "And then?", flags=["--no-cache"])
    assert not any(b"And then" in data for data in snapshot(kvgraft.store).values())
    (first,) = chat(kvgraft, PROMPT)
    (second,) = chat(kvgraft, "And then?", flags=["--resume"])
    assert second["logits_sha256"] == whole[1]["logits_sha256"]
    assert second["usage"]["grafted_tokens"] >= first["usage"]["prompt_tokens"]


def test_named_conversations_stay_apart_until_gc_wipes_them(kvgraft):
    def length(*flags):
        return chat(kvgraft, "Hello", flags=flags)[0]["usage"]["prompt_tokens"]

    alone = length("--name", "work")
    assert length() == length("--name", "home") == alone < length("--name", "work")
    kvgraft("gc", "--prompts")
    assert not traces(kvgraft.store, "Hello")
    assert length("--name", "work") == alone


def test_the_oldest_turns_are_not_shown_when_the_context_is_full(kvgraft):
    lines = [PROMPT[:150]] * 4 + [PROMPT * 2, "/usr/bin is what?"]
    *replies, too_long, last = chat(kvgraft, *lines, flags=["-c", 512], status=1)
    assert len(replies) == 4 and "context" in too_long["error"]
    assert last["usage"]["prompt_tokens"] > 150


def test_a_small_context_trims_the_prompt_and_not_the_chat(kvgraft):
    def go_on(*flags):
        return chat(kvgraft, "Go on.", flags=["--name", "w", *flags])[0]["usage"]

    *_, whole = chat(kvgraft, *[PROMPT[:150]] * 4, flags=["--name", "w"])
    small, again = go_on("-c", 512), go_on("-c", 512)
    assert again["grafted_tokens"] >= small["prompt_tokens"] < 512
    assert go_on()["prompt_tokens"] > whole["usage"]["prompt_tokens"] > 512
    assert turns(kvgraft) == {"w": 7}


def test_a_new_chat_overwrites_no_other(kvgraft):
    chat(kvgraft, "One", "Two", "/new", "Three", flags=["--name", "w"])
    chat(kvgraft, "Four")
    chat(kvgraft, "Five", flags=["--resume", 2])
    chat(kvgraft, "Six", flags=["--resume"])
    assert turns(kvgraft) == {"w": 2, 2: 3, 3: 1}
    assert "no chat 9" in kvgraft("chat", "--resume", 9, stdin="", status=2).stderr


@contextmanager
def piped(kvgraft, *flags):
    """A running chat, as a function from a message to its result."""
    command = [BINARY, "chat", "--json", "-n", "2", "-t", "1", *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=kvgraft.env, **pipes) as process:

        def say(message):
            print(message, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield say


def test_two_processes_in_one_chat_lose_no_turn(kvgraft):
    with piped(kvgraft, "--name", "w") as one, piped(kvgraft, "--name", "w") as other:
        for say in (one, other, one, other):
            say("Hello")
    assert turns(kvgraft) == {"w": 4}


def test_rm_erases_the_turns_and_the_state_that_quote_an_entry_and_no_others(kvgraft):
    question, code = "What opens the vault?", "Quixote-4471"
    entry = kvgraft.json("confirm", question, "--answer", code)["id"]
    chat(kvgraft, "Nice weather", flags=["--name", "other"])
    run(kvgraft)
    run(kvgraft, prompt=f"{PROMPT[:249]} {code} was pasted here, across two blocks")
    with piped(kvgraft, "--name", "w") as say:
        assert say(question)["answer"] == code
        say("Thank you")
        assert "erased 1 turn of chat 'w'" in kvgraft("rm", entry).stderr
        say("Goodbye")
    assert not traces(kvgraft.store, "Quixo")
    assert turns(kvgraft) == {"other": 1, "w": 2}
    assert is_grafted(run(kvgraft))
    (resumed,) = chat(kvgraft, "Is it?", flags=["--name", "other"])
    assert resumed["usage"]["grafted_tokens"] > len("Nice weather")


def test_a_deposit_answers_and_can_be_rejected(kvgraft):
    learn(kvgraft, 1, flags=["--lazy"])
    question = task(1)["question"]
    answer, source, _, after = chat(kvgraft, question, "/source", "/reject", "/new", question)
    assert (answer["answer"], answer["basis"], source["id"]) == ("18", "recalled", "crates-1")
    assert after["basis"] != "recalled"


class Terminal:
    def __init__(self, descriptor):
        self.descriptor, self.unread = descriptor, b""

    def expect(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.descriptor], [], [], 120)[0], self.unread
            self.unread += os.read(self.descriptor, 4096)
        self.unread = self.unread.split(text.encode(), 1)[1]

    def type(self, keys, prompt="> "):
        self.expect(prompt)
        os.write(self.descriptor, keys.encode())


@contextmanager
def terminal(kvgraft, *flags, command="chat"):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [BINARY, command, *map(str, flags)],
        env=kvgraft.env | {"TERM": "xterm"},
        preexec_fn=lambda: os.login_tty(theirs),
    )
    try:
        yield Terminal(ours)
        assert process.wait(120) == 0
        assert termios.tcgetattr(theirs)[3] & termios.ECHO
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_a_person_edits_corrects_and_recalls_at_a_terminal(kvgraft):
    ctrl_a, ctrl_c, ctrl_d, backspace, up = "\x01", "\x03", "\x04", "\x7f", "\x1b[A"
    with terminal(kvgraft, "-n", 3) as screen:
        screen.type(f"is the caféé{backspace} open?{ctrl_a}When \r")
        screen.expect("[model")
        screen.type("/correct On Mondays.\r")
        screen.type("never mind")
        screen.expect("never mind")
        os.write(screen.descriptor, ctrl_c.encode())
        screen.type("/new\r")
        screen.type(up * 3 + "\r")
        screen.expect("On Mondays.")
        screen.expect("verified by person")
        screen.type(ctrl_d)
    assert kvgraft.json("ask", "When is the café open?")["answer"] == "On Mondays."

    with terminal(kvgraft, "--resume") as screen:
        screen.expect("On Mondays.")
        screen.type("/quit\r")
