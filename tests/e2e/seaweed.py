"""A real S3 store on loopback: SeaweedFS, with credentials required."""

import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path

from conftest import ROOT

KEY, SECRET = "tester", "a-secret"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def environment_for(port):
    """Points kvgraft at this port on loopback, whatever the caller's own settings."""
    return {
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": "",
        "AWS_REGION": "us-east-1",
        "no_proxy": "127.0.0.1",
    }


class Seaweed:
    """Reaches the objects of the bucket `team` from behind, through SeaweedFS's filer."""

    def __init__(self, s3_port, filer_port):
        self.port = s3_port
        self.filer = f"http://127.0.0.1:{filer_port}"

    def send(self, method, path, data=None):
        headers = {"Accept": "application/json", "Content-Type": "application/octet-stream"}
        request = urllib.request.Request(self.filer + path, data, headers, method=method)
        with DIRECT.open(request, timeout=120) as response:
            return response.read()

    def get(self, key):
        return self.send("GET", f"/buckets/team/{key}")

    def put(self, key, data):
        self.send("PUT", f"/buckets/team/{key}", data)

    def keys(self, folder):
        found = []
        for entry in json.loads(self.get(f"{folder}/?limit=9999"))["Entries"] or []:
            key = entry["FullPath"].removeprefix("/buckets/team/")
            found += self.keys(key) if entry["Mode"] >> 31 else [key]
        return found

    def is_ready(self):
        try:
            socket.create_connection(("127.0.0.1", self.port)).close()
            self.put("ready", bytes(4096))
        except OSError:
            return False
        return True


@contextmanager
def seaweed(folder):
    identity = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
    names = [f"{s}.port{g}" for s in ("master", "volume", "filer", "s3") for g in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = ports | {
        "dir": ".",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.peers": "none",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "volume.minFreeSpace": 0,
        "s3": "true",
        "s3.config": "s3.json",
        "s3.port.iceberg": 0,
    }
    command = [ROOT / ".env" / "bin" / "weed", "server", *(f"-{k}={v}" for k, v in flags.items())]
    environment = {"HOME": str(folder), "TMPDIR": str(folder), "PATH": os.environ["PATH"]}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        server = Seaweed(ports["s3.port"], ports["filer.port"])
        for _ in range(3000):
            if process.poll() is not None or server.is_ready():
                break
            time.sleep(0.1)
        assert server.is_ready(), (folder / "log").read_text()
        yield server
    finally:
        process.kill()
        process.wait()
        for port in ports.values():  # It puts these there whatever TMPDIR says.
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()
