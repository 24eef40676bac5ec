"""A real PostgreSQL server on loopback, which asks for a password."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from conftest import ROOT
from seaweed import free_ports

PASSWORD = "s3cret/w@rd"
PROGRAMS = ROOT / ".env" / "bin"
# The server refuses to run as root.
OWNER = {"user": "nobody", "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}


class Postgres:
    def __init__(self, port):
        self.port = port

    def url(self, database, password=""):
        return f"postgresql://boss{password and ':'}{password}@127.0.0.1:{self.port}/{database}"

    def run(self, database, sql):
        command = [PROGRAMS / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url(database)]
        env = os.environ | {"PGPASSWORD": PASSWORD}
        return subprocess.check_output(command, input=sql, env=env, text=True).strip()


def as_owner(program, *arguments):
    command = [PROGRAMS.resolve() / program, *arguments]
    subprocess.run(command, check=True, cwd="/", stdout=subprocess.DEVNULL, **OWNER)


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as name:
        folder, (port,) = Path(name), free_ports(1)
        data = folder / "data"
        (folder / "password").write_text(PASSWORD)
        if OWNER:
            shutil.chown(folder, OWNER["user"])
        login = ["-U", "boss", "-A", "scram-sha-256", "--pwfile", folder / "password"]
        as_owner("initdb", "-D", data, *login, "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -F -c DateStyle=German"
        as_owner("pg_ctl", "start", "-D", data, "-l", folder / "log", "-o", options)
        try:
            yield Postgres(port)
        finally:
            as_owner("pg_ctl", "stop", "-D", data, "-m", "immediate")
