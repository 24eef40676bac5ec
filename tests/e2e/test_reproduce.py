"""`reproduce` on tiny models, whose answers are noise but whose logits must keep every promise."""

import contextlib
import hashlib
import json
import re
import shlex
import shutil
import signal
import subprocess
from collections import Counter

import pytest
from conftest import BINARY, ROOT, Kvgraft, tiny_model
from teachers import fenced

SMALL = ("--samples", 1, "-n", 6, "--longest-prompt", 400, "--store-tokens", 4000)
MACHINE = ("-t", 1, "-c", 2048)
RECORDED = ROOT / "examples" / "recorded-run"
TASKS = [
    {
        "id": "<script>alert(1)</script>",
        "question": "A hall has 6 rows of 9 chairs. How many chairs are there?",
        "answer": 54,
        "program": "rows = 6\nchairs = 9\nprint(rows * chairs)",
        "variants": [
            {"question": "A hall has 7 rows of 8 chairs. How many chairs are there?", "answer": 56}
        ],
    },
    {"question": "What is 11 less 4?", "answer": "7"},
]


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproduce")
    (folder / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in TASKS))
    flags = (*SMALL, *MACHINE, "--data", folder / "tasks.jsonl", "-o", folder / "run")
    return folder / "run", Kvgraft(folder / "store").json("reproduce", *flags)


@pytest.fixture
def run(whole_run, tmp_path):
    return shutil.copytree(whole_run[0], tmp_path / "run")


def figure(result, experiment, row, column):
    (scored,) = (e for e in result["experiments"] if e["name"] == experiment)
    return next(f["value"] for f in scored["figures"] if (f["row"], f["column"]) == (row, column))


def forge(run, name, old, new):
    """Change a file, and make both lists of hashes agree with the change."""
    text = (run / name).read_text()
    assert old in text
    (run / name).write_text(text.replace(old, new))
    for hashes in (run / "before.sha256", run / "after.sha256"):
        names = [line.split()[1] for line in hashes.read_text().splitlines()]
        hashes.write_text(
            "".join(f"{hashlib.sha256((run / n).read_bytes()).hexdigest()}  {n}\n" for n in names)
        )


def test_all_twelve_rows_run_and_keep_their_promises(whole_run):
    run, result = whole_run
    assert [e["row"] for e in result["experiments"]] == list(range(1, 13))
    for experiment in result["experiments"]:
        assert experiment["figures"]
        assert {c["outcome"] for c in experiment["criteria"] if c["is_promise"]} <= {"holds"}
    assert figure(result, "transfer", "the cheapest way", "correct") == 1
    assert figure(result, "transfer", "bare", "correct") == 0
    assert not (run.parent / "store").exists()
    assert {path.name for path in run.iterdir() if path.is_dir()} == {"inputs", "raw"}
    subprocess.run(
        ["sha256sum", "-c", "--quiet", "before.sha256", "after.sha256"], cwd=run, check=True
    )


def test_tasks_with_no_program_are_solved_and_failures_still_count(kvgraft, tmp_path):
    (tmp_path / "hard.csv").write_text("problem,answer\nWhat is 11 less 4?,7\n")
    flags = (5, 6, 7, 8, 12, *SMALL, "-t", 1, "-c", 1024, "--data", tmp_path / "hard.csv")
    result = kvgraft.json("reproduce", *flags, "-o", tmp_path / "r")
    assert "0 of its 1 tasks" in result["experiments"][0]["notes"][0]
    assert figure(result, "ladder", "with the library", "correct") == 0
    assert {c["outcome"] for c in result["experiments"][1]["criteria"]} == {"not measured"}
    text = kvgraft("reproduce", 6, *flags[5:], "-o", tmp_path / "again").stdout
    assert "not measured. The report" in text and "every promise holds" not in text


def test_the_report_stands_alone(whole_run):
    page = (whole_run[0] / "report.html").read_text()
    assert page.count("<svg") == 4
    assert "CPU-seconds" in page or "joules" in page
    assert not any(mark in page for mark in ("<script", "src=", "http://", "https://"))


@pytest.mark.parametrize(
    ("architecture", "level"),
    [("gemma4", "portable"), ("lfm2", "portable"), ("qwen35", "portable"), ("gemma3", "pinned")],
)
def test_misplaced_state_is_inexact_on_any_model(kvgraft, tmp_path, architecture, level):
    flags = ("position", 3, *SMALL, *MACHINE, "-m", tiny_model(architecture), "-o", tmp_path / "r")
    result = kvgraft.json("reproduce", *flags, env={"KVGRAFT_EXACTNESS": level})
    stitched = figure(result, "composition", "stitched", "KL from one pass")
    assert figure(result, "composition", "sequential", "same as chunked") == 1
    assert figure(result, "position", "0", "same logits") == 1
    assert 0 < 10 * figure(result, "position", "4,096", "KL of the control") < stitched
    if architecture == "qwen35":
        assert "cannot rotate" in result["experiments"][0]["notes"][0]
    else:  # Keys that were rotated rightly are wrong by rounding alone.
        assert 0 < 10 * figure(result, "position", "4,096", "KL") < stitched


def test_verify_needs_no_model_and_names_an_altered_file(kvgraft, whole_run, run):
    scores = kvgraft.json("reproduce", "--verify", run, "-m", "/no/model.gguf")
    assert scores["experiments"] == whole_run[1]["experiments"]
    with (run / "raw" / "ladder.jsonl").open("a") as raw:
        raw.write("\n")
    assert "raw/ladder.jsonl" in kvgraft("reproduce", "--verify", run, status=1).stderr


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("raw/transfer.jsonl", '"answer":"56"', '"answer":"57"', "scores.json is not what"),
        ("raw/position.jsonl", '"offset"', '"other"', "has no offset"),
        ("raw/prefill.jsonl", "{", "[", "is damaged"),
        ("plan.json", '"relation": "="', '"relation": ">"', "scores.json is not what"),
        ("report.html", ">holds<", ">fails<", "report.html is not what"),
        ("plan.json", '"format": 1', '"format": 2', "newer kvgraft"),
    ],
)
def test_verify_scores_again_behind_valid_hashes(kvgraft, run, name, old, new, words):
    forge(run, name, old, new)
    assert words in kvgraft("reproduce", "--verify", run, status=1).stderr


def test_a_run_of_another_release_is_held_to_its_recorded_figures(kvgraft, run):
    forge(run, "plan.json", '"kvgraft": "', '"kvgraft": "old-')
    text = (run / "scores.json").read_text()
    scores = json.loads(text)
    scores["plan_sha256"] = hashlib.sha256((run / "before.sha256").read_bytes()).hexdigest()
    del scores["experiments"][0]["figures"][1]
    forge(run, "scores.json", text, json.dumps(scores))
    assert "report says was not checked" in kvgraft("reproduce", "--verify", run).stdout

    forge(run, "raw/transfer.jsonl", '"answer":"56"', '"answer":"57"')
    assert "kvgraft old-" in kvgraft("reproduce", "--verify", run, status=1).stderr
    assert kvgraft.json("reproduce", "--replay", run, 3)["passed"]


@pytest.mark.parametrize("row", ["exactness", "portability"])
def test_the_budget_reaches_the_stores_of_a_run(kvgraft, tmp_path, row):
    flags = (row, *SMALL, *MACHINE, "--budget", 0, "-o", tmp_path / "r")
    assert "promise is broken" in kvgraft("reproduce", *flags, status=1).stdout


def test_replay_finds_the_recorded_logits_on_other_threads(kvgraft, run):
    del kvgraft.env["KVGRAFT_MODEL"]
    result = kvgraft.json("reproduce", "--replay", run, "-t", 2, 2, 3, 5, 7, 9)
    assert result["passed"]
    assert [row["recorded"] > 0 for row in result["experiments"]] == [True] * 5


def test_replay_fails_on_another_model(kvgraft, run):
    result = kvgraft("reproduce", "--replay", run, 3, "-m", tiny_model("qwen3"), status=1)
    assert "other weights" in result.stderr
    assert "NOT replayed: 0 of 5" in result.stdout


def test_the_committed_run_verifies(kvgraft):
    assert kvgraft.json("reproduce", "--verify", RECORDED)["passed"]


def test_a_row_that_cannot_run_fails_alone(kvgraft, tmp_path):
    flags = ("portability", "audit", "-c", 64, "-t", 1, "-o", tmp_path / "r")
    portability, audit = kvgraft.json("reproduce", *flags, status=1)["experiments"]
    assert "context" in portability["error"]
    assert audit["error"] is None


@contextlib.contextmanager
def running_until_written(kvgraft, flags, raw):
    """A run that is still going, and has written its first record to `raw`."""
    with subprocess.Popen([BINARY, "reproduce", *flags], env=kvgraft.env) as process:
        while not (raw.exists() and raw.stat().st_size):
            assert process.poll() is None
        yield process


def test_an_interrupted_run_is_sealed(kvgraft, tmp_path):
    flags = ("position", "audit", "--samples", "9999", "-t", "1", "-o", tmp_path / "r")
    raw = tmp_path / "r" / "raw" / "position.jsonl"
    with running_until_written(kvgraft, flags, raw) as process:
        process.send_signal(signal.SIGINT)
    assert process.returncode == 1
    scores = kvgraft.json("reproduce", "--verify", tmp_path / "r")
    assert [e["error"] for e in scores["experiments"]] == ["interrupted"] * 2


def test_an_interrupted_run_goes_on_from_its_plan(kvgraft, tmp_path):
    flags = ("position", "audit", "--samples", "200", "-t", "1", "-o", tmp_path / "r")
    raw = tmp_path / "r" / "raw" / "position.jsonl"
    with running_until_written(kvgraft, flags, raw) as process:
        process.send_signal(signal.SIGSTOP)
        second = kvgraft("reproduce", *flags, "--resume", status=1)
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
    assert "another process" in second.stderr and process.returncode == 1
    del kvgraft.env["KVGRAFT_MODEL"]
    assert kvgraft.json("reproduce", "--resume", "-t", 1, "-o", tmp_path / "r")["passed"]
    assert len(raw.read_text().splitlines()) == 200 * 10


def records_of(run):
    """All but what differs from run to run."""
    kept = ("arm", "item", "answer", "logits_sha256", "decoded_tokens")
    return {
        path.name: [[json.loads(line).get(key) for key in kept] for line in path.open()]
        for path in (run / "raw").iterdir()
    }


def test_the_manuals_aime_command_is_killed_and_resumed(kvgraft, teacher, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs" / "reproduce.md").read_text().replace("\\\n", "")
    command = shlex.split(re.search(r"^kvgraft (reproduce .*aime.*)$", manual, re.M)[1])
    for flag, value in [("-m", tiny_model()), ("-ngl", 0), ("-c", 2048), ("-n", 6)]:
        command[command.index(flag) + 1] = str(value)
    command += map(str, (*SMALL[4:], "--samples", 6, "--token-budget", 60, "-t", 1))
    command += teacher.named
    shapes = ["A rod", "One field", "The tower", "Each canal", "That ladder", "No wall"]
    tasks = [{"problem": f"{s}: ${n}^2$?", "answer": n * n} for n, s in enumerate(shapes, 31)]
    (tmp_path / command[command.index("--data") + 1]).write_text(json.dumps(tasks))
    run = tmp_path / command[command.index("--out") + 1]

    def solve(request):
        asked = next(m["content"] for m in request["messages"] if "^2" in m["content"])
        number = re.search(r"\d+", asked)[0]
        calls[number] += 1
        if calls["34"] == 2 and process.poll() is None:
            process.kill()
        # The first try at each problem is wrong, so that the kill falls between two replies.
        return fenced(f"n = {number}\nprint(n ** {3 if request['seed'] == 0 else 2})")

    calls, teacher.script = Counter(), solve
    process = subprocess.Popen([BINARY, *command], env=kvgraft.env)
    assert process.wait() == -signal.SIGKILL
    assert "--resume" in kvgraft("reproduce", "--verify", run, status=1).stderr
    assert "another -n" in kvgraft("reproduce", "-o", run, "--resume", "-n", 7, status=2).stderr
    other = ("reproduce", "-o", run, "--resume", "-m", tiny_model("qwen3"))
    assert "other weights" in kvgraft(*other, status=2).stderr
    key = {"KVGRAFT_TEACHER_KEY": "mine"}
    assert "--teacher" in kvgraft(*other[:4], env=key, status=2).stderr
    with (run / "raw" / "ladder.jsonl").open("a") as raw:
        raw.write('{"arm":"try')

    result = kvgraft.json(*command)
    assert calls["31"] == 2 and calls["34"] == 3 and not calls["33"] + calls["36"]
    assert "4 of its 4 tasks" in result["experiments"][4]["notes"][0]
    routed = {f["row"]: f for f in result["experiments"][4]["figures"] if f["column"] == "routed"}
    assert routed["never deposited"]["samples"] == 2
    assert figure(result, "recurrence", "solving it as learn did", "times as many") > 1
    assert not (run / "work").exists()
    assert kvgraft.json(*command) == result

    command[command.index("--out") + 1] = "whole"
    kvgraft(*command)
    assert records_of(run) == records_of(tmp_path / "whole")


def test_a_teachers_outage_is_not_kept(kvgraft, teacher, tmp_path):
    (tmp_path / "hard.csv").write_text("problem,answer\nWhat is 11 less 4?,7\n")
    flags = (6, *SMALL, *MACHINE, "--data", tmp_path / "hard.csv", *teacher.named, "--resume")
    teacher.replies = [(400, {"error": "down"}), fenced("a = 11\nprint(a - 4)")]
    assert "--resume" in kvgraft("reproduce", *flags, "-o", tmp_path / "r", status=1).stdout
    result = kvgraft.json("reproduce", *flags, "-o", tmp_path / "r")
    assert "1 of its 1 tasks" in result["experiments"][0]["notes"][0]


def test_rows_keep_to_a_budget_that_holds_few_of_their_samples(kvgraft, tmp_path):
    kvgraft("run", "-p", "ab " * 200, "-n", 0)
    budget = 3 * kvgraft.json("status")["state_bytes"]
    flags = ("exactness", "prefill", "--samples", 12, "--budget", budget, "-t", 1, "-c", 4096)
    result = kvgraft.json("reproduce", *flags, "-o", tmp_path / "r")
    assert figure(result, "exactness", "grafted in a new process", "over 40% grafted") == 1


def test_energy_comes_from_nvml_when_layers_go_to_a_gpu(kvgraft, run, tmp_path):
    source = """
        int nvmlInit_v2(void) { return 0; }
        int nvmlDeviceGetHandleByIndex_v2(unsigned i, void** d) { *d = 0; return i > 0; }
        int nvmlDeviceGetTotalEnergyConsumption(void* d, unsigned long long* millijoules) {
          static unsigned long long used;
          *millijoules = used += 2500;
          return 0;
        }"""
    library = tmp_path / "libnvidia-ml.so.1"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source, text=True, check=True
    )
    env = {"LD_LIBRARY_PATH": str(tmp_path), "GGML_VK_VISIBLE_DEVICES": " "}
    flags = (
        "recurrence",
        *SMALL,
        *MACHINE,
        "-ngl",
        1,
        "--data",
        run / "inputs",
        "-o",
        tmp_path / "r",
    )
    assert (
        figure(kvgraft.json("reproduce", *flags, env=env), "recurrence", "grafted", "joules") >= 2.5
    )
    assert "NVML" in json.loads((tmp_path / "r" / "plan.json").read_text())["energy"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("thirteen",), "large-store"),
        (("--data", "/no/such.jsonl"), "/no/such.jsonl"),
        (("--data", ROOT / "LICENSE"), "holds no task"),
        (("--samples", 10**6), "samples"),
        (("-o", ROOT / "tests"), "in use"),
        (("--verify", ROOT / "tests"), "no plan.json"),
        (("--replay", RECORDED, "--quick"), "excludes"),
        (("--replay", RECORDED, "ladder"), "does not hold"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(kvgraft, tmp_path, monkeypatch, flags, words):
    monkeypatch.chdir(tmp_path)
    (line,) = kvgraft("reproduce", *flags, status=2).stderr.splitlines()
    assert words in line
    assert not list(tmp_path.iterdir())
