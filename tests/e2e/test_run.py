"""`run` and `prove`, through the real binary."""

import hashlib
import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from checkpoints import checkpoint
from conftest import BINARY, ROOT, tiny_model

sys.path.insert(0, str(ROOT / "tests" / "tools"))
import tiny_models

ARCHITECTURES = list(tiny_models.ARCHITECTURES)
TEXT = " ".join(f"Line {i} is {i * i}." for i in range(20))
RUN = ("run", "-t", 1, "-c", 1024, "-n", 4)


def write_model(path, architecture, build=None, *, width=128, ffn=192):
    options = tiny_models.Options(1, width, ffn, window=19, weight_type="q8_0", extras=False)
    model = tiny_models.Model(path, architecture, options)
    (build or tiny_models.ARCHITECTURES[architecture])(model)
    model.save()
    return path


def mamba(m):
    """No attention at all, and an op that our kernels lack."""
    inner, state, rank, taps = 2 * m.width, 16, 32, 4
    m.start(2, kv_heads=0)
    for key, value in [("conv_kernel", taps), ("inner_size", inner), ("state_size", state)]:
        m.meta(f"ssm.{key}", value)
    m.meta("ssm.time_step_rank", rank)
    for p in tiny_models.blocks(2):
        m.norms(p, "attn_norm")
        m.matrix(p + "ssm_in", 2 * inner, m.width)
        m.matrix(p + "ssm_x", rank + 2 * state, inner)
        m.matrix(p + "ssm_dt", inner, rank)
        m.matrix(p + "ssm_out", m.width, inner)
        m.f32(p + "ssm_conv1d.weight", m.noise(inner, taps) / 2)
        m.f32(p + "ssm_a", -abs(m.noise(inner, state)) / 100)
        for name in ("ssm_conv1d.bias", "ssm_dt.bias", "ssm_d"):
            m.f32(p + name, m.noise(inner))


def one_line(result):
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


def assert_grafts_exactly(kvgraft, flags, grafted, env=None):
    cold = kvgraft.json(*flags, "--no-cache", env=env)
    kvgraft(*flags, env=env)
    warm = kvgraft.json(*flags, env=env)
    assert warm["usage"]["grafted_tokens"] == grafted
    assert warm["logits_sha256"] == cold["logits_sha256"]
    return warm


def test_result_names_the_dumped_logits(kvgraft, tmp_path):
    dump = tmp_path / "logits.bin"
    result = kvgraft.json(*RUN, "-p", "Hello", "--dump-logits", dump)
    assert result["logits_sha256"] == hashlib.sha256(dump.read_bytes()).hexdigest()
    assert dump.stat().st_size == 4 * len(tiny_models.VOCAB) * 4
    assert result["exactness"] == "portable"
    assert result["usage"] == {
        "prompt_tokens": 6,
        "grafted_tokens": 0,
        "computed_tokens": 6,
        "decoded_tokens": 4,
        "drafted_tokens": result["counters"]["accepted_tokens"],
    }
    assert kvgraft(*RUN, "-p", "Hello").stdout == result["text"] + "\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_gives_the_tokens_of_its_text(kvgraft, tmp_path, encoding):
    text = "Café au lait\nfor two\n"
    (tmp_path / "p.txt").write_bytes(text.encode(encoding))
    expected = kvgraft.json(*RUN, "-f", "-", stdin=text)["logits_sha256"]
    assert kvgraft.json(*RUN, "-f", tmp_path / "p.txt")["logits_sha256"] == expected


def test_a_long_text_is_tokenized_in_parts_that_lose_no_merge(kvgraft, tmp_path):
    for name, content in checkpoint().items():
        (tmp_path / name).write_bytes(content)
    flags = ("run", "-m", tmp_path, "-c", 2000, "-p", "azz zzb " * 1200)
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert "7200 tokens" in kvgraft(*flags, env=env, status=2).stderr


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_scalar_kernels_graft_and_agree_at_awkward_widths(kvgraft, tmp_path, architecture):
    model = write_model(tmp_path / "m.gguf", architecture, width=104, ffn=75)
    flags = (*RUN, "-m", model, "-p", TEXT[:45])
    cold = kvgraft.json(*flags, "--no-cache", "--ubatch", 7)
    assert cold["exactness"] == "portable"
    kvgraft("run", "-m", model, "-c", 256, "-p", TEXT[:40], "-n", 0, "-t", 2)
    warm = kvgraft.json(*flags, env={"KVGRAFT_ISA": "scalar"})
    assert warm["usage"]["grafted_tokens"] == 41
    assert warm["logits_sha256"] == cold["logits_sha256"]


@pytest.mark.parametrize("level", ["portable", "pinned"])
def test_a_quantised_cache_grafts_exactly_and_apart(kvgraft, level):
    flags = (*RUN, "-m", tiny_model("gemma3"), "-p", TEXT)
    env = {"KVGRAFT_EXACTNESS": level}
    halves = kvgraft.json(*flags, env=env)
    flags += ("-ctk", "q8_0", "-ctv", "q8_0")
    cold = kvgraft.json(*flags, env=env)
    assert cold["usage"]["grafted_tokens"] == 0
    assert cold["logits_sha256"] != halves["logits_sha256"]
    warm = kvgraft.json(*flags, env=env | {"KVGRAFT_ISA": "scalar"})
    assert warm["usage"]["grafted_tokens"] >= 256
    assert (warm["exactness"], warm["logits_sha256"]) == (level, cold["logits_sha256"])


def test_an_uncovered_op_selects_the_pinned_level_and_says_why(kvgraft, tmp_path):
    flags = (*RUN, "-m", write_model(tmp_path / "m.gguf", "mamba", mamba), "-p", TEXT)
    assert assert_grafts_exactly(kvgraft, flags, 256)["exactness"] == "pinned"
    assert "our kernels do not cover" in kvgraft(*flags).stderr


def test_pinned_on_a_software_vulkan_driver():
    driver = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"), None)
    if not driver:
        pytest.skip("needs Debian's mesa-vulkan-drivers")
    architectures = ARCHITECTURES if os.environ.get("KVGRAFT_TEST_LONG") else ["llama"]
    tests = ":".join(f"*OnAGpu*/{architecture}" for architecture in architectures)
    output = subprocess.check_output(
        [ROOT / "build" / "tests" / "runtime_test", f"--gtest_filter={tests}"],
        env=os.environ | {"VK_ICD_FILENAMES": str(driver), "GGML_VK_VISIBLE_DEVICES": "0"},
        text=True,
    )
    assert f"[  PASSED  ] {len(architectures)} test" in output


def test_gpu_layers_without_a_gpu_run_on_the_cpu(kvgraft):
    result = kvgraft(*RUN, "-p", "Hi", "-ngl", 9, "--json", env={"GGML_VK_VISIBLE_DEVICES": " "})
    assert "no GPU" in result.stderr
    assert json.loads(result.stdout)["exactness"] == "portable"


def test_every_part_of_a_split_model_enters_its_identity(kvgraft, tmp_path):
    subprocess.run(
        ["llama-gguf-split", "--split-max-tensors", "20", tiny_model(), tmp_path / "m"],
        check=True,
        capture_output=True,
    )
    first, last = sorted(tmp_path.glob("m-*.gguf"))
    flags = (*RUN, "-m", first, "-p", "Hello")
    assert_grafts_exactly(kvgraft, flags, 5)
    last.write_bytes(last.read_bytes() + b"\0")
    assert kvgraft.json(*flags)["usage"]["grafted_tokens"] == 0
    last.unlink()
    assert last.name in one_line(kvgraft(*flags, status=2))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ((), "-p TEXT or -f FILE"),
        (("-p", ""), "empty"),
        (("-f", "/no/such/file"), "/no/such/file"),
        (("-f", tiny_model()), "not text"),
        (("-p", "x" * 1100), "1101 tokens"),
        (("-p", "x" * 100_000), "context"),
        (("-p", "x", "-m", "/no/such/model.gguf"), "/no/such/model.gguf"),
        (("-p", "x", "--ubatch", 0), "tokens in a step"),
        (("-p", "x", "-ctk", "q4_0"), "f16,q8_0"),
        (("-p", "x", "--draft-model", "/no/such/draft.gguf"), "/no/such/draft.gguf"),
        (("-p", "x", "--temp", -1), "temperature"),
        (("-p", "x", "--dump-logits", "/no/such/folder/f"), "/no/such/folder/f"),
    ],
)
def test_bad_input_gets_one_line(kvgraft, flags, words):
    assert words in one_line(kvgraft(*RUN, *flags, status=2))


def test_a_damaged_model_gets_one_line(kvgraft, tmp_path):
    whole = tiny_model().read_bytes()
    heads = whole.index(b"llama.attention.head_count_kv") + len("llama.attention.head_count_kv") + 4
    layers = whole.index(b"llama.block_count") + len("llama.block_count") + 4
    noise = random.Random(1).randbytes(4096)
    damaged = [
        *(whole[:length] for length in (0, 3, 24, 5000, len(whole) - 100)),
        b"GGUF" + noise,
        whole[:heads] + b"\x07" + whole[heads + 1 :],
        whole[:layers] + b"\xff\xff" + whole[layers + 2 :],
        whole[:-4096] + b"\xff" * 4096,
    ]
    for content in damaged:
        (tmp_path / "m.gguf").write_bytes(content)
        assert "m.gguf" in one_line(kvgraft(*RUN, "-m", tmp_path / "m.gguf", "-p", "x", status=2))


def test_an_unwritable_store_gets_one_line(kvgraft):
    kvgraft.store.write_text("a file")
    result = kvgraft(*RUN, "-p", "x", "--store", kvgraft.store / "below", status=1)
    assert str(kvgraft.store) in one_line(result)


def test_a_damaged_block_is_a_warning(kvgraft):
    expected = kvgraft.json(*RUN, "-p", TEXT)["logits_sha256"]
    block = max(kvgraft.store.glob("state/blocks/*"), key=lambda path: path.stat().st_size)
    content = bytearray(block.read_bytes())
    content[len(content) // 2] ^= 4
    block.write_bytes(content)
    result = kvgraft(*RUN, "-p", TEXT, "--json")
    assert "warning" in result.stderr
    assert json.loads(result.stdout)["logits_sha256"] == expected


def test_an_interrupted_run_resumes(kvgraft):
    flags = ("run", "-t", "1", "-p", TEXT * 10, "--ubatch", "1", "--json")
    with subprocess.Popen([BINARY, *flags, "-n", "-1"], env=kvgraft.env) as process:
        while not any(path.is_file() for path in kvgraft.store.glob("state/blocks/*")):
            assert process.poll() is None
        process.send_signal(signal.SIGINT)
    assert process.returncode == 1
    resumed = kvgraft.json(*flags[:5], "-n", 2)
    assert resumed["usage"]["grafted_tokens"] >= 256
    cold = kvgraft.json(*flags[:5], "-n", 2, "--no-cache")
    assert resumed["logits_sha256"] == cold["logits_sha256"]


@pytest.mark.parametrize(("architecture", "level"), [("qwen35", "portable"), ("llama", "pinned")])
def test_prove(kvgraft, architecture, level):
    flags = ("prove", "-m", tiny_model(architecture), "-t", 1, "-c", 512, "-p", TEXT)
    proof = kvgraft.json(*flags, env={"KVGRAFT_EXACTNESS": level})
    assert proof["passed"]
    assert proof["exactness"] == level
    cold = proof["trials"][0]["logits_sha256"]
    assert [t["logits_sha256"] != cold for t in proof["trials"]][-3:] == [False, True, True]
    assert not kvgraft.store.exists()


def test_prove_refuses_a_text_with_nothing_to_graft(kvgraft):
    assert "too short" in one_line(kvgraft("prove", "-p", "Hi", status=2))
