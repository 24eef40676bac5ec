"""sync and --remote, against a real SeaweedFS."""

import http.client
import http.server
import json
import select
import socket
import threading

import pytest
from conftest import Kvgraft, tiny_model
from seaweed import environment_for, free_ports, seaweed
from serving import Server, cached
from stores import (
    DAMAGE_SOLUTIONS,
    PROMPT,
    alter_library,
    block_files,
    ids,
    is_grafted,
    learn,
    run,
    task,
)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


class Team:
    """Machines with separate disks and one prefix in the bucket."""

    def __init__(self, s3, folder):
        self.s3 = s3
        self.prefix = folder.name
        self.url = f"s3://team/{self.prefix}"
        self.machines = [Kvgraft(folder / name) for name in "abc"]
        for machine in self.machines:
            machine.env |= environment_for(s3.port)

    def keys(self, kind):
        return [key for key in self.s3.keys(self.prefix) if f"/{kind}/" in key]


@pytest.fixture
def team(s3, tmp_path):
    return Team(s3, tmp_path)


def test_sync_moves_knowledge_and_state_both_ways_and_then_rests(team):
    a, b, _ = team.machines
    learn(a, 1)
    cold = run(a)
    learn(b, 2)
    for machine in (a, b, a):
        machine("sync", team.url, "--state", "all")
    assert ids(a) == ids(b) == ["crates-1", "crates-2"]
    assert a.json("status")["owned_bytes"] == b.json("status")["owned_bytes"]
    report = b.json("sync", team.url, "--state", "all")
    assert not any(report["sent"].values()) and not any(report["received"].values())
    grafted = run(b)
    assert is_grafted(grafted) and grafted["logits_sha256"] == cold["logits_sha256"]
    assert not any(b.json("sync", team.url, "--tenant", "other")["received"].values())


def test_a_removal_does_not_come_back_but_learning_again_does(team):
    a, b, c = team.machines
    learn(a, 1)
    for machine in (a, b, c):
        machine("sync", team.url)
    a("rm", "crates-1")
    for machine in (b, a, b, a, c):
        machine("sync", team.url)
    for machine in team.machines:
        assert ids(machine) == [] and block_files(machine) == []
    assert all(team.s3.get(key) == b"" for key in team.s3.keys(team.prefix))

    learn(b, 1)
    for machine in (b, a):
        machine("sync", team.url)
    assert a.json("ask", task(1)["question"])["verified"]


def test_the_state_of_a_removed_program_does_not_come_back(team):
    a = team.machines[0]
    learn(a, 1)
    a("sync", team.url)
    a("rm", "crates-1")
    a("learn", "-", stdin=json.dumps(task(1) | {"program": "n = 6\nm = 3\nprint(n * m)"}))
    own = block_files(a)
    a("sync", team.url)
    assert block_files(a) == own and len(team.keys("state")) == len(own)


def test_versions_with_equal_times_converge(team):
    a, b, _ = team.machines
    learn(a, 1, flags=["--lazy"])
    other = task(1) | {"id": "other", "program": "n = 6\nm = 3\nprint(n * m)"}
    b("learn", "-", "--lazy", stdin=json.dumps(other))
    for machine in (a, b):
        alter_library(machine, "UPDATE entries SET updated_ms = 7")
    for machine in (a, b, a):
        machine("sync", team.url)
    assert a.json("show", "crates-1")["program"] == b.json("show", "other")["program"]
    assert len(team.keys("knowledge")) == 1
    for machine in (a, b):
        report = machine.json("sync", team.url)
        assert report["sent"]["entries"] == report["received"]["entries"] == 0


def test_sync_mends_a_damaged_entry_and_sends_none(team):
    a = team.machines[0]
    learn(a, 1, flags=["--lazy"])
    a("sync", team.url)
    learn(a, 2, flags=["--lazy"])
    alter_library(a, DAMAGE_SOLUTIONS)
    assert "did not send crates-2" in a("sync", team.url, status=1).stderr
    assert a.json("ask", task(1)["question"])["verified"]
    assert len(team.keys("knowledge")) == 1


def test_sync_reads_only_the_entries_that_changed_until_check_finds_damage(team):
    a = team.machines[0]
    learn(a, 1, flags=["--lazy"])
    a("sync", team.url)
    alter_library(a, DAMAGE_SOLUTIONS)
    assert a.json("sync", team.url)["received"]["entries"] == 0
    a("check", status=1)
    assert a.json("sync", team.url)["received"]["entries"] == 1
    a("check")


def test_what_a_later_release_wrote_stays_in_the_bucket(team):
    a, b, _ = team.machines
    learn(a, 1, flags=["--lazy"])
    run(a)
    a("sync", team.url, "--state", "all")
    (record,) = team.keys("knowledge")
    team.s3.put(record, b'{"format": 3}')
    block = next(key for key in team.keys("state") if ".256.512." in key)
    team.s3.put(block, b"KVGRAFTB\2" + team.s3.get(block)[9:])
    before = team.s3.keys(team.prefix)
    assert b("sync", team.url, "--state", "all", status=1).stderr.count("upgrade") == 2
    assert team.s3.keys(team.prefix) == before


def test_the_state_of_a_model_that_was_never_used_displaces_nothing(team):
    a, b, c = team.machines
    theirs, tight = ["-m", tiny_model("qwen3")], ["--budget", "1500K"]
    learn(a, *range(1, 9), flags=theirs)
    a("sync", team.url)
    run(b, *tight)
    assert b.json("sync", team.url, *tight, "--state", "knowledge")["skipped_blocks"] > 0
    assert is_grafted(run(b, *tight))

    c("sync", team.url)
    assert len(block_files(c)) == len(block_files(a))
    assert c.json("status")["owned_bytes"] == 0
    run(c, *theirs, prompt="Used")
    assert c.json("status")["owned_bytes"] == a.json("status")["owned_bytes"]


def test_remote_fetches_only_what_it_can_keep(team):
    a, b, _ = team.machines
    run(a, "--remote", team.url)
    flags = ["--remote", team.url, "--budget", "740K"]
    for _ in range(2):
        assert run(b, *flags)["usage"]["grafted_tokens"] == 256
    assert b.json("status")["fetched_blocks"] == 1


def test_a_changed_document_replaces_its_old_text_and_state(team, tmp_path):
    a, b, _ = team.machines
    for text in ("Owls hunt at noon.", "Owls hunt at night."):
        (tmp_path / "owls.txt").write_text(text)
        a("add", tmp_path / "owls.txt")
        a("sync", team.url)
        b("sync", team.url)
    assert "night" in b.json("route", "When do owls hunt?")["source"]["text"]
    assert len(team.keys("knowledge")) == 1
    assert len(team.keys("state")) == len(block_files(a)) == len(block_files(b))


def test_sync_pages_through_listings_and_refuses_only_the_damaged_entry(team):
    a, b, _ = team.machines
    learn(a, 1, 2, flags=["--lazy"])
    a("sync", team.url)
    key = next(key for key in team.keys("knowledge") if b"crates-2" in team.s3.get(key))
    team.s3.put(key, team.s3.get(key).replace(b"crates * pears", b"crates + pears"))
    for number in range(1000):  # A page of strangers, sorted before any entry.
        team.s3.put(f"{key.rsplit('/', 1)[0]}/-{number}", b"")
    assert b.json("sync", team.url, status=1)["refused_entries"] == 1
    assert ids(b) == ["crates-1"]


def test_sync_names_the_cause_of_a_refusal(team):
    a = team.machines[0]
    assert "AWS_SECRET" in a("sync", team.url, status=1, env={"AWS_SECRET_ACCESS_KEY": "x"}).stderr
    for url in ("team/prefix", "s3://", "s3://team/../other"):
        assert "s3://bucket/prefix" in a("sync", url, status=2).stderr


def test_sync_retries_a_bucket_that_is_busy(team):
    seen = set()

    class FailsOnce(http.server.BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, reply = 503, b""
            if self.command in seen:
                upstream = http.client.HTTPConnection("127.0.0.1", team.s3.port)
                upstream.request(self.command, self.path, body, dict(self.headers))
                response = upstream.getresponse()
                status, reply = response.status, response.read()
            seen.add(self.command)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(reply)

        do_GET = do_PUT = answer

    a = team.machines[0]
    learn(a, 1, flags=["--lazy"])
    with http.server.HTTPServer(("127.0.0.1", 0), FailsOnce) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        a("sync", team.url, env=environment_for(proxy.server_port))
        proxy.shutdown()
    assert seen == {"GET", "PUT"} and len(team.keys("knowledge")) == 1


@pytest.mark.parametrize("architecture", ["llama", "lfm2"])
def test_what_one_machine_computed_another_grafts_on_other_instructions(team, architecture):
    a, b, c = team.machines
    flags = ["--remote", team.url, "-m", tiny_model(architecture)]
    cold = run(a, *flags)
    grafted = run(b, *flags, env={"KVGRAFT_ISA": "scalar"})
    assert is_grafted(grafted) and grafted["logits_sha256"] == cold["logits_sha256"]

    branch = PROMPT[:400] + " and a branch"
    grafted = run(c, *flags, prompt=branch)
    assert grafted["usage"]["grafted_tokens"] >= 256
    assert grafted["logits_sha256"] == run(a, *flags, "--no-cache", prompt=branch)["logits_sha256"]
    assert run(b, *flags, "--tenant", "other")["usage"]["grafted_tokens"] == 0


def test_two_servers_share_their_state(team):
    flags, env = ["--remote", team.url], environment_for(team.s3.port)
    a, b, _ = team.machines
    with Server(b.store, *flags, env=env | {"KVGRAFT_ISA": "scalar"}) as second:
        with Server(a.store, *flags, env=env) as first:
            cold = first.complete(PROMPT)
        grafted = second.complete(PROMPT)
    assert cached(grafted) == cold["usage"]["prompt_tokens"] - 1
    assert grafted["logits_sha256"] == cold["logits_sha256"]


def test_a_removal_reaches_the_state_that_a_server_shared(team, tmp_path):
    a, b, _ = team.machines
    (tmp_path / "owls.txt").write_text("Owls hunt at night.")
    a("add", tmp_path / "owls.txt", "--lazy")
    for machine in (a, b):
        machine("sync", team.url)
    with Server(b.store, "--remote", team.url, env=environment_for(team.s3.port)) as server:
        server.post("/v1/ask", question="When do owls hunt?", max_tokens=1)
    assert team.keys("state")
    a("rm", tmp_path / "owls.txt")
    for machine in (a, b, a):
        machine("sync", team.url)
    assert team.keys("state") == block_files(a) == block_files(b) == []


def test_a_damaged_object_is_recomputed_and_replaced(team):
    a, b, c = team.machines
    cold = run(a, "--remote", team.url)
    key = next(key for key in team.keys("state") if ".256.512." in key)
    team.s3.put(key, team.s3.get(key)[:-1] + b"\xff")
    partly = run(b, "--remote", team.url)
    assert partly["usage"]["grafted_tokens"] == 256
    assert partly["logits_sha256"] == cold["logits_sha256"]
    assert is_grafted(run(c, "--remote", team.url))


def run_against(kvgraft, port, prompt):
    """Runs a prompt with a bucket at `port`, and returns the warnings."""
    flags = ["-n", 1, "--remote", "s3://team/prefix", "--json"]
    result = kvgraft("run", "-p", prompt, *flags, env=environment_for(port))
    assert json.loads(result.stdout)["usage"]["decoded_tokens"] == 1
    return result.stderr


def test_a_bucket_that_is_down_is_one_warning(kvgraft):
    assert run_against(kvgraft, *free_ports(1), PROMPT).count("without the bucket") == 1


def test_only_the_first_request_waits_for_a_bucket_that_hangs(kvgraft):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        flags = ["--remote", "s3://team/prefix"]
        with Server(kvgraft.store, *flags, env=environment_for(port)) as server:
            for prompt in ("first", "second", "third"):
                server.complete(prompt)
        (marker,) = kvgraft.store.glob("state/silent-*")
        marker.touch()  # However slow this machine is, it hung just now.
        assert "hung a moment ago" in run_against(kvgraft, port, "in a new process")

        requests = []
        while select.select([silent], [], [], 0)[0]:
            with silent.accept()[0] as connection:
                requests.append(connection.recv(4096))
    assert sum(b"state" in request for request in requests) == 1, "the others are probes"
