"""Follows docs/tutorial.md. A `console` block must print what it shows, where ... is anything."""

import re
import shlex
import subprocess

from conftest import BINARY, ROOT

TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text()
ID = re.compile(r"\b(?:[0-9a-f]{16}|[0-9a-f]{12})\b")


def steps():
    """Each command, with what it prints."""
    for kind, block in re.findall(r"^```(console|sh)\n(.*?)^```", TUTORIAL, re.M | re.S):
        if kind == "sh":
            yield from ((command, "...") for command in block.splitlines())
        else:
            yield from (step.split("\n", 1) for step in re.split(r"^\$ ", block, flags=re.M)[1:])


def pattern_of(shown):
    escaped = re.escape(re.sub(r"^\.\.\.\n", "...", shown, flags=re.M)).replace(r"\.\.\.", ".*")
    dated = re.sub(r"\d{4}\\-\d\d\\-\d\d(\\ \d\d:\d\d)?|8080", r"[\\d :-]+", escaped)
    return ID.sub(r"(\\w+)", dated)


def test_each_command_prints_what_the_tutorial_shows(kvgraft, talker, tmp_path):
    env = kvgraft.env | talker | {"TMPDIR": str(tmp_path)}
    env["PATH"] = f"{BINARY.parent}:{env['PATH']}"
    (setting, _), *commands = steps()
    printed = subprocess.check_output(["bash", "-c", f"{setting}; env -0"], env=env, text=True)
    env = dict(line.split("=", 1) for line in printed.split("\0") if line)
    options = {"env": env, "cwd": ROOT, "text": True, "stdin": subprocess.DEVNULL}
    options |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    ids = {}
    for command, shown in commands:
        if command.startswith("kvgraft serve"):
            with subprocess.Popen([*shlex.split(command), "--port", "0"], **options) as server:
                output = next(line for line in server.stdout if line.startswith("serving"))
                server.terminate()
        else:
            typed = ID.sub(lambda found: ids[found[0]], command)
            done = subprocess.run(["bash", "-c", typed], **options)
            assert done.returncode == 0, done.stdout
            output = done.stdout
        matched = re.fullmatch(pattern_of(shown), output, re.S)
        assert matched, (command, output)
        ids.update(zip(ID.findall(shown), matched.groups(), strict=True))
    assert len(commands) > 20
