"""Keys that reach the terminal before `chat` shows its prompt."""

import os

from test_chat import terminal


def test_lines_and_a_ctrl_d_that_are_typed_ahead_all_count(kvgraft):
    with terminal(kvgraft, "-n", 3) as screen:
        os.write(screen.descriptor, b"Why?\r/correct Because.\r\x04")
        screen.expect("is deposited")
    assert kvgraft.json("ask", "Why?")["answer"] == "Because."
