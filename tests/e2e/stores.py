"""What the tests of the store share: things to put in, and docs/formats.md read independently."""

import ctypes
import hashlib
import io
import json
import os
import sqlite3
import struct
import tarfile
from contextlib import closing

from conftest import ROOT

LONG = bool(os.environ.get("KVGRAFT_TEST_LONG"))

# Two full blocks and a part of a third, on the tiny models.
PROMPT = " ".join(f"{n * 7919 % 1000:03}" for n in range(140))


def task(number):
    return {
        "id": f"crates-{number}",
        "question": f"How many {'very ' * number}red pears are in 6 crates of {number + 2}?",
        "answer": 6 * (number + 2),
        "program": f"crates = 6\npears = {number + 2}\nprint(crates * pears)",
    }


def task_lines(*numbers):
    return "".join(json.dumps(task(number)) + "\n" for number in numbers)


def learn(kvgraft, *numbers, flags=()):
    flags = flags if "--lazy" in flags else ("--eager", *flags)
    results = kvgraft.lines("learn", "-", "--no-solve", *flags, stdin=task_lines(*numbers))
    assert [result["status"] for result in results] == ["deposited"] * len(numbers)


def run(kvgraft, *flags, prompt=PROMPT, **options):
    return kvgraft.json("run", "-p", prompt, "-n", 2, "--ignore-eos", *flags, **options)


def is_grafted(result):
    return result["usage"]["computed_tokens"] == 1


def ids(kvgraft, *flags):
    return sorted(entry["id"] for entry in kvgraft.lines("ls", *flags))


def alter_library(kvgraft, sql):
    with closing(sqlite3.connect(kvgraft.store / "knowledge" / "default.db")) as database, database:
        assert database.execute(sql).rowcount > 0


DAMAGE_SOLUTIONS = "UPDATE solutions SET content = replace(content, 'crates * ', 'crates + ')"


def block_files(kvgraft):
    return sorted(kvgraft.store.glob("state/blocks/*.kvb"))


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_tokens(text):
    """As a block of the tiny models holds it: each byte plus three, but a space has its own."""
    tokens = (259 if byte == ord(" ") else byte + 3 for byte in text.encode())
    return b"".join(token.to_bytes(4, "little") for token in tokens)


def holds(data, word):
    return any(form in data for form in (word.encode(), word.lower().encode(), as_tokens(word)))


def traces(store, word):
    """The files that hold `word`, as text or as tokens."""
    return [file for file, data in snapshot(store).items() if holds(data, word)]


class Xxh128(ctypes.Structure):
    _fields_ = (("low", ctypes.c_uint64), ("high", ctypes.c_uint64))


def checksum(data):
    function = ctypes.CDLL(ROOT / ".env" / "lib" / "libxxhash.so").XXH3_128bits
    function.restype = Xxh128
    result = function(bytes(data), ctypes.c_size_t(len(data)))
    return struct.pack(">QQ", result.high, result.low)


def start_of(block):
    return struct.unpack_from("<I", block, 12)[0]


def forged(block):
    """The block with one bit of its first plane changed, and with valid checksums."""
    block = bytearray(block)
    tokens, planes = struct.unpack_from("<II", block, 16)
    (row_size,) = struct.unpack_from("<I", block, 160 + 4 * tokens)
    checksums = 160 + 4 * tokens + 4 * planes
    payload = checksums + 16 * (planes + 2)
    block[payload] ^= 1
    block[checksums : checksums + 16] = checksum(block[payload : payload + tokens * row_size])
    block[payload - 16 : payload] = checksum(block[: payload - 16])
    return bytes(block)


def read_bundle(path):
    with tarfile.open(path) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def manifest_of(members):
    return "".join(
        f"{hashlib.sha256(data).hexdigest()}  {name}\n"
        for name, data in members.items()
        if name != "SHA256SUMS"
    ).encode()


def write_bundle(path, members, new_manifest=True):
    if new_manifest:
        members = members | {"SHA256SUMS": manifest_of(members)}
    with tarfile.open(path, "w") as tar:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return path
