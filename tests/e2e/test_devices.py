"""--device: OpenCL on PoCL, and CUDA's shipped PTX on a simulator of its driver."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import BINARY, ROOT, Kvgraft, tiny_model
from serving import Server
from test_goldens import HASHES, PROMPT

OPENCL = ("--device", "opencl")
RUN = ("run", "-t", 1, "-n", 4)
TEXT = " ".join(f"Line {i} is {i * i}." for i in range(20))
SIMULATOR = ROOT / "build" / "tests" / "simulated-cuda"
SHIPPED_PTX = ROOT / "build" / "generated" / "embedded" / "ptx.txt"
POCL = next(Path("/etc/OpenCL/vendors").glob("pocl*.icd"), None)

needs_pocl = pytest.mark.skipif(not POCL, reason="needs Debian's pocl-opencl-icd")
needs_cuda = pytest.mark.skipif(not SIMULATOR.exists(), reason="needs the CUDA toolkit's cuda.h")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """All tests share PoCL's compiled kernels, and the record of the self-test."""
    return {
        "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache")),
        "POCL_CACHE_DIR": os.environ.get("POCL_CACHE_DIR", str(tmp_path_factory.mktemp("pocl"))),
        "OCL_ICD_VENDORS": str(POCL),
        "LD_LIBRARY_PATH": str(SIMULATOR),
    }


@pytest.fixture
def kvgraft(tmp_path, environment):
    command = Kvgraft(tmp_path / "store")
    command.env |= environment
    return command


def alone(*arguments, env):
    """The stand-alone program's output."""
    command = [ROOT / "bench" / "device", *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | env, text=True)


def write_models(folder, *flags):
    script = ROOT / "tests" / "tools" / "tiny_models.py"
    output = subprocess.check_output([sys.executable, script, folder, *map(str, flags)], text=True)
    return output.splitlines()


def quantised(folder, kind):
    (source,) = write_models(folder, "--arch=qwen3moe", "--type=f16", "--width=256", "--ffn=256")
    subprocess.run(
        ["llama-quantize", source, folder / "m.gguf", kind, "1"], check=True, capture_output=True
    )
    return folder / "m.gguf"


def assert_same_logits(kvgraft, *flags, device=OPENCL, tokens=4):
    command = ("run", "-t", 1, "-n", tokens, "--no-cache", *flags)
    there, here = kvgraft.json(*command, *device), kvgraft.json(*command)
    assert there["device"].startswith(f"{device[1]}:")
    assert here["device"].startswith("cpu:")
    assert there["logits_sha256"] == here["logits_sha256"]
    return there


def assert_grafts_both_ways(kvgraft, folder, flags, prefix, text):
    cold = kvgraft.json(*RUN, *flags, "-p", text, "--no-cache")
    for maker, user in [("opencl", "cpu"), ("cpu", "opencl")]:
        store = ("--store", folder / maker)
        made = kvgraft.json("run", *flags, *store, "--device", maker, "-p", prefix, "-n", 0)
        warm = kvgraft.json(*RUN, *flags, *store, "--device", user, "-p", text)
        assert warm["usage"]["grafted_tokens"] == made["usage"]["prompt_tokens"]
        assert warm["logits_sha256"] == cold["logits_sha256"]


@needs_pocl
def test_the_kernels_alone_give_the_goldens(environment):
    lines = alone("opencl", "goldens", env=environment).splitlines()[1:]
    assert {line.split()[0] for line in lines} == {"equal"}
    names = {line.split()[1] for line in lines}
    assert {"attention_decode", "matmul_f16", "matmul_q2_K", "matmul_q6_K", "rope"} <= names


@needs_pocl
def test_the_self_test_runs_once(kvgraft, tmp_path):
    env = {"XDG_CACHE_HOME": str(tmp_path)}
    logs = [kvgraft(*RUN, *OPENCL, "-p", "Hi", env=env).stderr for _ in range(2)]
    assert ["against the CPU" in log for log in logs] == [True, False]


@needs_pocl
@pytest.mark.parametrize("architecture", ["llama", "qwen3", "qwen3moe", "gemma3", "gemma4"])
def test_model_goldens(kvgraft, architecture):
    flags = ["-m", tiny_model(architecture), "-p", PROMPT, "-n", 8, "--no-cache"]
    result = kvgraft.json("run", *flags, *OPENCL)
    assert result["device"].startswith("opencl:")
    assert result["logits_sha256"] == HASHES[architecture]


@needs_pocl
@pytest.mark.parametrize(
    ("flags", "operation"), [("-DFUSED", "rope"), ("-cl-denorms-are-zero", "silu|multiply")]
)
def test_a_wrong_build_fails_the_self_test_and_stores_nothing(kvgraft, flags, operation):
    env = {"KVGRAFT_DEVICE_FLAGS": flags}
    error = kvgraft(*RUN, *OPENCL, "-p", TEXT, env=env, status=1).stderr
    assert re.search(f"failed its self-test: ({operation}).* differs", error)
    assert not kvgraft.store.exists()
    assert "failed its self-test" in kvgraft(*RUN, *OPENCL, "-p", TEXT, env=env, status=1).stderr


@needs_pocl
def test_biases_scaled_rope_and_awkward_widths(kvgraft, tmp_path):
    flags = ["--arch", "llama", "qwen3moe", "--type=f16", "--extras", "--width=102", "--ffn=75"]
    for model in write_models(tmp_path, *flags):
        assert_same_logits(kvgraft, "-m", model, "-p", TEXT[:70])


@needs_pocl
@pytest.mark.parametrize("kind", ["Q4_0", "Q2_K", "Q3_K_M", "Q4_K_M"])
def test_quantised_experts(kvgraft, tmp_path, kind):
    assert_same_logits(kvgraft, "-m", quantised(tmp_path, kind), "-p", TEXT[:30])


@needs_pocl
def test_state_grafts_both_ways_past_the_seam_of_a_ring(kvgraft, tmp_path):
    text = TEXT * 2
    flags = ("-m", tiny_model("gemma3"), "--ubatch", 200)
    assert_grafts_both_ways(kvgraft, tmp_path, flags, text[:525], text[:540])


@needs_pocl
def test_a_real_model_grafts_both_ways(kvgraft, tmp_path):
    pulled = Kvgraft(tmp_path).json("pull", "HuggingFaceTB/SmolLM2-135M-Instruct")
    prefix = "The lighthouse keeper wrote the same three words in his log every night:"
    flags = ("-m", pulled["path"])
    assert_grafts_both_ways(kvgraft, tmp_path, flags, prefix, f"{prefix} all is")
    half = (*OPENCL, "--device-layers", 15)
    assert assert_same_logits(kvgraft, *flags, "-p", prefix, device=half)["device_layers"] == 15


@needs_pocl
def test_speculation_changes_no_logit(kvgraft):
    flags = ("-p", "abc" * 20, "--grammar", 'root ::= "abc"+')
    assert assert_same_logits(kvgraft, *flags, tokens=24)["counters"]["accepted_tokens"] > 0


@needs_pocl
def test_batched_requests_get_the_cpus_logits(tmp_path, environment):
    def answers(device):
        flags = (
            "-m",
            tiny_model("gemma4"),
            "--parallel",
            4,
            "--embedder",
            "none",
            "--device",
            device,
        )
        with Server(tmp_path / device, *flags, env=environment) as server:

            def ask(i):
                question = TEXT[: 100 + 5 * i]
                return server.post("/v1/ask", question=question, max_tokens=10 + 9 * (i % 3))

            with ThreadPoolExecutor(6) as pool:
                return list(pool.map(ask, range(6)))

    there, here = answers("opencl"), answers("cpu")
    assert [a["logits_sha256"] for a in there] == [a["logits_sha256"] for a in here]
    assert any(a["counters"]["batched_steps"] for a in there)
    assert any(a["usage"]["grafted_tokens"] for a in there)


@needs_pocl
def test_prove_compares_the_device_with_the_cpu(kvgraft):
    proof = kvgraft.json("prove", *OPENCL, "-t", 1, "-c", 256, "-n", 2, "-p", TEXT[:40])
    assert proof["passed"]
    assert proof["device"].startswith("opencl:")
    assert sum("CPU" in trial["name"] for trial in proof["trials"]) == 3


@needs_pocl
@pytest.mark.parametrize(("architecture", "layers"), [("qwen3moe", 3), ("gemma4", 6)])
def test_every_split_gives_the_goldens(kvgraft, architecture, layers):
    flags = ["-m", tiny_model(architecture), "-p", PROMPT, "-n", 8, "--no-cache", *OPENCL]
    for wanted in range(layers + 2):
        result = kvgraft.json("run", *flags, "--device-layers", wanted)
        assert result["device_layers"] == min(wanted, layers)
        assert result["logits_sha256"] == HASHES[architecture]
    assert kvgraft.json("run", *flags)["device_layers"] == layers


@needs_pocl
def test_a_split_model_proves_itself_against_the_cpu(kvgraft):
    flags = ("-m", tiny_model("gemma4"), "-t", 1, "-c", 256, "-n", 2, "-p", TEXT[:40])
    proof = kvgraft.json("prove", *flags, *OPENCL, "--device-layers", 3)
    assert (proof["passed"], proof["device_layers"]) == (True, 3)


@needs_pocl
@pytest.mark.parametrize(
    ("architecture", "layers", "told"),
    [
        ("qwen35", 2, "do not cover recurrent layers.* runs 2 of 4 layers"),
        ("granitehybrid", 1, "do not cover recurrent layers.* runs 1 of 3 layers"),
        ("gptoss", 0, "do not cover attention sinks.* runs 0 of 2 layers"),
    ],
)
def test_layers_with_no_kernel_stay_on_the_cpu(kvgraft, architecture, layers, told):
    flags = ["-m", tiny_model(architecture), "-p", PROMPT, "-n", 8, "--no-cache", "--json"]
    done = kvgraft("run", *flags, *OPENCL)
    result = json.loads(done.stdout)
    assert re.search(told, done.stderr)
    assert (result["device_layers"], result["logits_sha256"]) == (layers, HASHES[architecture])


@needs_pocl
def test_weights_with_no_kernel_are_named(kvgraft, tmp_path):
    flags = ("-m", quantised(tmp_path, "IQ4_NL"), "-p", "Hi")
    assert "do not cover iq4_nl weights" in kvgraft(*RUN, *flags, *OPENCL).stderr


@needs_pocl
def test_as_many_layers_as_fit_go_to_a_small_device(kvgraft, environment, capfd):
    env = environment | {"POCL_MEMORY_LIMIT": "1"}
    flags = ("-c", 60_000, "--parallel", 8, *OPENCL)
    with Server(kvgraft.store, *flags, env=env) as server:
        answer = server.post("/v1/ask", question="Hi", max_tokens=4)
    assert answer["device_layers"] == 2
    assert answer["logits_sha256"] == kvgraft.json("ask", "Hi", "-n", 4)["logits_sha256"]
    cause = r"only 2 of 3 layers fit on opencl:.* 1.0 GiB free.* for the cache.*; "
    assert re.search(cause + "the rest run on the CPU", capfd.readouterr().err)
    refusal = kvgraft("serve", "--port", 0, *flags, "--device-layers", 3, env=env, status=1)
    assert re.search(cause + "lower --device-layers", refusal.stderr)


@needs_pocl
def test_the_rows_of_a_long_step_come_back_in_several_parts(kvgraft):
    text = TEXT * 6
    flags = ("-m", tiny_model("gemma3"), "--ubatch", 2048, "-c", 2048)
    made = kvgraft.json("run", *flags, *OPENCL, "-p", text, "-n", 0)
    assert kvgraft.json("status")["state_bytes"] > 5 << 20
    warm = kvgraft.json(*RUN, *flags, "-p", text + "!")
    cold = kvgraft.json(*RUN, *flags, "-p", text + "!", "--no-cache")
    assert warm["usage"]["grafted_tokens"] == made["usage"]["prompt_tokens"]
    assert warm["logits_sha256"] == cold["logits_sha256"]


@needs_pocl
def test_what_a_device_cannot_run_is_refused_by_name(kvgraft):
    def refusal(*flags, status=1, **env):
        return kvgraft("run", "-p", "Hi", *OPENCL, *flags, status=status, env=env).stderr

    assert "q8_0 cache" in refusal("-ctk", "q8_0", status=2)
    assert "-ngl" in refusal("-ngl", 1, status=2)
    assert "layers on the device" in refusal("--device-layers", -1, status=2)
    assert "pinned" in refusal(KVGRAFT_EXACTNESS="pinned")
    assert "no OpenCL device named Voodoo; there is" in refusal(KVGRAFT_OPENCL_DEVICE="Voodoo")
    assert "needs --device" in kvgraft("run", "-p", "Hi", "--device-layers", 1, status=2).stderr


@pytest.mark.parametrize("device", ["cuda", "opencl"])
def test_a_real_gpu_gives_the_goldens(tmp_path, device):
    """With the machine's own drivers, in place of the simulator and of PoCL."""
    flags = ["run", "-p", PROMPT, "-n", "8", "--no-cache", "--json", "--device", device]
    env = Kvgraft(tmp_path).env
    if device == "opencl":
        (tmp_path / "vendors").mkdir()
        for driver in set(Path("/etc/OpenCL/vendors").glob("*.icd")) - {POCL}:
            shutil.copy(driver, tmp_path / "vendors")
        env["OCL_ICD_VENDORS"] = str(tmp_path / "vendors")
    done = subprocess.run([BINARY, *flags], env=env, capture_output=True, text=True)
    if re.search("found no OpenCL|NVIDIA driver|cuInit", done.stderr):
        pytest.skip(f"needs a GPU for {device}")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["logits_sha256"] == HASHES["llama"]


def test_a_missing_device_is_an_error(kvgraft, tmp_path):
    env = {"OCL_ICD_VENDORS": str(tmp_path), "LD_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": "-1"}
    for device, cause in [("opencl", "found no OpenCL"), ("cuda", "NVIDIA driver|cuInit")]:
        assert re.search(
            cause, kvgraft(*RUN, "-p", "Hi", "--device", device, env=env, status=1).stderr
        )


def unwanted_arithmetic(ptx):
    """The instructions on floats that could round otherwise than docs/kernels.md says."""
    # An addition or a product with no rounding in its name may be fused by the assembler.
    exact = (
        r"(add|sub|mul|div|rcp|sqrt)\.rn\.f32|cvt(\.rni?)?\.\w+\.\w+|(neg|abs|min|max|selp)\.f32"
    )
    moves = r"(ld|st|mov)\.[\w.]+|setp\.[a-z]+\.f32"
    ptx = re.sub(r"// begin inline asm\s+fma\.rn\.f32 .*", "", ptx)
    used = set(re.findall(r"^\s+(?:@\S+ )?([a-z][\w.]*\.b?f(?:16|32|64)[\w.]*)", ptx, re.M))
    assert "ld.global.f32" in used
    return {name for name in used if not re.fullmatch(f"{exact}|{moves}", name)}


def test_the_shipped_ptx_fuses_approximates_and_flushes_nothing():
    ptx = SHIPPED_PTX.read_text()
    assert unwanted_arithmetic(ptx) == set()
    assert "mma.sync" in ptx
    assert "dp4a" in ptx
    # Such a load may be moved ahead of the wait for the kernel that writes its bytes.
    assert "ld.global.nc" not in ptx
    # A driver refuses PTX that is newer than itself.
    assert set(re.findall(r"^\.version (.*)", ptx, re.M)) == {"8.0"}
    careless = alone("ptx", 90, "rows.cl", env={"KVGRAFT_DEVICE_FLAGS": "-DFUSED -prec-div=false"})
    assert {"fma.rn.f32", "mul.f32", "div.full.f32"} <= unwanted_arithmetic(careless)


@needs_cuda
@pytest.mark.parametrize("capability", [61, 90])
def test_the_shipped_ptx_passes_the_self_test_and_runs_a_model(kvgraft, tmp_path, capability):
    """The fourth token replays the launches that the third recorded."""
    kvgraft.env |= {"SIMULATED_CAPABILITY": str(capability), "XDG_CACHE_HOME": str(tmp_path)}
    flags = ("-m", tiny_model("qwen3moe"), "-p", "Hello, GPU")
    result = assert_same_logits(kvgraft, *flags, device=("--device", "cuda"))
    assert (result["device"], result["device_layers"]) == ("cuda:PTX simulator", 3)
