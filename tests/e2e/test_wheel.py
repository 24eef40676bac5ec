"""The wheel, in a new virtual environment outside the checkout, with no variable set."""

import json
import subprocess
import sys
import textwrap

import pytest
from conftest import ROOT, tiny_model
from office import converted
from test_devices import SIMULATOR, needs_cuda

PROMPT = "Water boils at " * 30
PRELUDE = f"""
import json, kvgraft
MODEL, PROMPT = {str(tiny_model())!r}, {PROMPT!r}
runtime = kvgraft.Runtime(model=MODEL, store="store", embedder="none", reranker="none")
"""


@pytest.fixture(scope="module")
def wheel():
    subprocess.run([ROOT / "scripts" / "wheel"], check=True)
    (wheel,) = (ROOT / "dist").iterdir()
    return wheel


@pytest.fixture(scope="module")
def venv(wheel, tmp_path_factory):
    venv = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", wheel], check=True)
    return venv


@pytest.fixture
def python(venv, tmp_path):
    """Runs a program that has `runtime`, and returns the JSON that it prints."""

    def run(program, before=""):
        command = [venv / "bin" / "python", "-c", before + PRELUDE + textwrap.dedent(program)]
        environment = {"HOME": str(tmp_path)}
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr.count("leaked")) == (0, 0), done.stderr
        return json.loads(done.stdout or "null")

    return run


def test_one_small_wheel_serves_every_later_python(wheel):
    assert "-cp312-abi3-manylinux_" in wheel.name
    assert wheel.stat().st_size <= 100e6


def test_it_needs_nothing_of_the_checkout(venv):
    (package,) = venv.glob("lib/*/site-packages/kvgraft")
    binaries = [*package.glob("bin/*"), *package.glob("*.so")]
    libraries = subprocess.check_output(["ldd", *binaries], env={}, text=True)
    assert len(binaries) == 3
    assert ".env" not in libraries
    assert "not found" not in libraries


@needs_cuda
def test_it_runs_on_cuda_with_the_driver_alone(venv, kvgraft, tmp_path):
    run = ["run", "-m", tiny_model(), "-p", "Hi", "-n", "1", "--no-cache"]
    command = [venv / "bin" / "kvgraft", *run, "--json", "--device", "cuda", "--device-layers", "1"]
    env = {"HOME": str(tmp_path), "LD_LIBRARY_PATH": str(SIMULATOR)}
    result = json.loads(subprocess.check_output(command, env=env))
    assert (result["device"], result["device_layers"]) == ("cuda:PTX simulator", 1)
    assert result["logits_sha256"] == kvgraft.json(*run)["logits_sha256"]


def test_the_module_and_its_command_give_our_logits(python, venv, kvgraft, tmp_path):
    run = ["run", "-m", tiny_model(), "-p", PROMPT, "-n", "4", "--ignore-eos"]
    expected = kvgraft.json(*run, "--no-cache")["logits_sha256"]
    named, hashed, shape = python("""
        import hashlib
        done = runtime.run(PROMPT, n=4, ignore_eos=True, logits=True)
        hashed = hashlib.sha256(done.logits).hexdigest()
        print(json.dumps([done.logits_sha256, hashed, done.logits.shape]))
    """)
    command = [venv / "bin" / "kvgraft", *run, "--json", "--store", tmp_path / "store"]
    grafted = json.loads(subprocess.check_output(command, env={"HOME": str(tmp_path)}))
    assert named == hashed == grafted["logits_sha256"] == expected
    assert shape[0] == 4
    assert grafted["usage"]["computed_tokens"] == 1


def test_it_learns_and_asks(python):
    assert python(
        """
        knowledge = kvgraft.Knowledge(runtime)
        program = "crates = 7\\njars = 12\\nprint(crates * jars)"
        question = "How many jars are in 7 crates of 12?"
        learned = knowledge.learn(question, answer=84, program=program)
        answer = knowledge.ask("How many jars are in 9 crates of 12?")
        assert answer.source.id == learned.entry == knowledge.entries()[0].id
        assert knowledge.call(learned.entry, crates=2, jars=5).answer == "10"
        assert knowledge.eval([{"question": question, "answer": 84}]).right == 1

        knowledge.confirm("Who waters the plants?", answer="Robin")
        open("notes.md", "w").write("# Boiler\\n\\nThe boiler's reset code is 4471.\\n")
        (added,) = knowledge.add("notes.md", lazy=True)
        assert knowledge.search("boiler reset code")[0].id == added.id
        vouched = knowledge.ask("Who waters the plants?", only_known=True)
        print(json.dumps([learned.status, answer.answer, vouched.answer, vouched.checked_by]))
        """,
        # As other extensions do, this brings the system's own C++ runtime into the process.
        before="import ctypes, glob\n"
        "[ctypes.CDLL(p) for p in glob.glob('/usr/lib/*/libstdc++.so.6')]",
    ) == ["deposited", "108", "Robin", "person"]


def test_it_reads_office_files_with_the_pandoc_that_it_brings(python, tmp_path):
    for kind in "docx", "odt", "epub", "pptx", "rtf":
        (tmp_path / f"a.{kind}").write_bytes(converted("# Tanks\n\nIt holds 12 litres.", kind))
    texts = python("""
        import glob
        knowledge = kvgraft.Knowledge(runtime)
        names = [added.name for added in knowledge.add(*glob.glob("a.*"))]
        print(json.dumps([knowledge.search("litres", within=name)[0].text for name in names]))
    """)
    assert len(texts) == 5 and all("It holds 12 litres." in text for text in texts)


def test_a_stream_gives_the_text_of_its_result(python):
    pieces, text, same = python("""
        messages = [{"role": "user", "content": "Hello"}]
        options = dict(n=12, ignore_eos=True, temperature=1.0, seed=3)
        stream = runtime.stream_chat(messages, **options)
        pieces, reply = list(stream), stream.result()
        same = runtime.chat(messages, **options).logits_sha256 == reply.logits_sha256
        follow_up = runtime.chat([*messages, reply.message, *messages], n=1)
        assert follow_up.usage.grafted_tokens >= reply.usage.prompt_tokens
        print(json.dumps([pieces, reply.text, same]))
    """)
    assert len(pieces) > 1
    assert "".join(pieces) == text
    assert same


def test_ctrl_c_ends_a_call_while_other_threads_run(python):
    # The checker waits for a thread of ours, and then for ten minutes unless it is cancelled.
    assert python("""
        import os, signal, threading, time
        # A shell's background job starts with SIGINT ignored, and Python leaves it so.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def interrupt():
            while not os.path.exists("started"):
                time.sleep(0.01)
            # The system may hand Ctrl-C to any thread.
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        knowledge = kvgraft.Knowledge(runtime)
        try:
            checker = "> started; /bin/sleep 590; > finished"
            knowledge.learn("What is a pair?", program="print(2)", verify_with=checker)
        except KeyboardInterrupt:
            print(json.dumps([os.path.exists("finished"), knowledge.entries()]))
        """) == [False, []]


def test_a_miss_is_reviewed_and_a_change_is_undone(python):
    assert python("""
        knowledge = kvgraft.Knowledge(store="store", by="ann", embedder="none", judge="none")
        for question in ("What is twice 4?", "Who is Ida?"):
            knowledge.ask(question, only_known=True)
        ida, twice = knowledge.review()
        knowledge.reject(id=ida.id)
        entry = knowledge.confirm(id=twice.id, program="n = 4\\nprint(n + n)").id
        source = knowledge.ask("What is twice 5?").source
        (change,) = knowledge.history(entry)
        undone = knowledge.undo(change.change)
        results = [twice.why, source.attested_by, change.by, undone.before]
        print(json.dumps([*results, knowledge.review(), knowledge.entries()]))
        """) == ["unanswered", "person", "ann", "8", [], []]


def test_errors_name_their_cause(python):
    assert python("""
        def failure(action):
            try:
                action()
            except (kvgraft.Error, TypeError) as error:
                return getattr(error, "kind", str(error))
        print(json.dumps([
            failure(lambda: kvgraft.Runtime("./missing.gguf")),
            failure(lambda: runtime.run("word " * 100_000)),
            failure(lambda: runtime.run("a", temp=1)),
            failure(lambda: runtime.run("a", n="four")),
        ]))
    """) == [
        "not_found",
        "context_overflow",
        "there is no option or field 'temp'",
        "n cannot be 'four'",
    ]


def test_mathematics_comes_with_an_extra(python, venv, wheel):
    program = r"""
        program = "import numpy\nside = 108\nprint(numpy.sqrt(side))"
        knowledge = kvgraft.Knowledge(runtime)
        learned = knowledge.learn("The root of 108?", answer=r"6\sqrt{3}", program=program)
        print(json.dumps([learned.status, learned.reason]))
    """
    status, reason = python(program)
    assert status == "rejected" and "kvgraft[math]" in reason
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", f"{wheel}[math]"], check=True)
    assert python(program) == ["deposited", None]
