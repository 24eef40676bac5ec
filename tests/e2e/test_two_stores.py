"""Random operations on two stores and a bucket, against a model of what each must hold."""

import json
import random
from dataclasses import dataclass, field
from itertools import count

import pytest
from stores import LONG, holds, snapshot
from test_bucket import s3, team  # noqa: F401

TOPICS = ["boiler", "garage", "safe"]


@dataclass
class Model:
    """A store. An entry is (kind, name, first text), and its version is (time, text or None)."""

    entries: dict = field(default_factory=dict)
    history: set = field(default_factory=set)  # Each entry with each version that is not erased.
    own_files: set = field(default_factory=set)
    prompts: set = field(default_factory=set)
    turns: list = field(default_factory=list)  # Of its chat: the message, and the entry it quotes.

    def live(self):
        return {entry: text for entry, (_, text) in self.entries.items() if text}

    def take(self, entry, version):
        known = {old for each, old in self.history if each == entry}
        if version in known or any(text is None and time > version[0] for time, text in known):
            return
        self.history.add((entry, version))
        self.entries[entry] = max(known | {version}, key=lambda each: each[0])
        if version[1] is not None:
            return
        erased = {(entry, old) for old in known if old[0] < version[0]}
        self.history -= erased
        if any(text for _, (_, text) in erased):
            self.turns = [turn for turn in self.turns if turn[1] != entry]
        if self.entries[entry] == version:
            self.own_files.discard(entry)


class World:
    """Each method is one operation, on the store `kvgraft` and on its `model`."""

    def __init__(self, team, folder, chance):  # noqa: F811
        self.team, self.folder, self.chance = team, folder, chance
        self.bucket, self.clock = Model(), count()
        self.stores = [(machine, Model()) for machine in team.machines[:2]]
        self.private = set()
        folder.mkdir()
        (folder / ".keep").touch()

    def word(self):
        return "".join(self.chance.choices("bcdfghjklmnpqrstvwxz", k=12))

    def secret(self):
        self.private.add(word := self.word())
        return word

    def change(self, model, entry, text):
        model.take(entry, (next(self.clock), text))

    def pick(self, model, kind=None):
        entries = [entry for entry in model.live() if kind in (None, entry[0])]
        return self.chance.choice(sorted(entries)) if entries else None

    def confirm(self, kvgraft, model):
        question, answer = f"What opens the {self.chance.choice(TOPICS)}?", self.word()
        kvgraft("confirm", question, "--answer", answer)
        self.change(model, ("solution", question, None), answer)

    def add(self, kvgraft, model):
        """Each store has a file of its own at the same path."""
        path, text = self.folder / f"{self.chance.choice(TOPICS)}.txt", self.word()
        path.write_text(text)
        kvgraft("add", path)
        path.unlink()
        own = (entry for entry in model.own_files if entry[1] == str(path))
        model.own_files.add(entry := next(own, ("document", str(path), text)))
        self.change(model, entry, text)

    def prune(self, kvgraft, model):
        kvgraft("add", self.folder, "--prune", status=0 if model.own_files else 2)
        for entry in sorted(model.own_files):
            self.change(model, entry, None)

    def rm(self, kvgraft, model):
        if entry := self.pick(model):
            kvgraft("rm", held_by(kvgraft)[(*entry[:2], model.live()[entry])])
            self.change(model, entry, None)

    def prompt(self, kvgraft, model):
        model.prompts.add(word := self.secret())
        kvgraft("run", "-p", word, "-n", 1)

    def chat(self, kvgraft, model):
        entry = self.pick(model, "solution") if self.chance.random() < 0.5 else None
        message = entry[1] if entry else self.secret()
        kvgraft("chat", "--name", "w", "-n", 1, *([] if entry else ["--bare"]), stdin=message)
        model.turns.append((message, entry))

    def wipe(self, kvgraft, model):
        kvgraft("gc", "--prompts")
        model.prompts, model.turns = set(), []

    def sync(self, kvgraft, model):
        kvgraft("sync", self.team.url)
        for source, target in [(self.bucket, model), (model, self.bucket)]:
            for entry, version in sorted(source.history, key=lambda each: each[1][1] is not None):
                target.take(entry, version)

    def check(self, kvgraft, model):
        expected = {(*entry[:2], text) for entry, text in model.live().items()}
        assert set(held_by(kvgraft)) == expected
        assert sum(c["turns"] for c in kvgraft.lines("chat", "--list")) == len(model.turns)
        stored = b"".join(snapshot(kvgraft.store).values())
        own = model.prompts | {message for message, entry in model.turns if not entry}
        assert {word for word in self.private if holds(stored, word)} == own


def held_by(kvgraft):
    """The id of each entry, by its kind, name and text."""
    shown = (kvgraft.json("show", entry["id"]) for entry in kvgraft.lines("ls"))
    return {
        (each["kind"], each["title"], each.get("answer") or each["passages"][0]["text"]): each["id"]
        for each in shown
    }


@pytest.mark.parametrize("seed", range(20 if LONG else 2))
def test_each_store_holds_what_its_model_does(team, tmp_path, seed):  # noqa: F811
    chance = random.Random(seed)
    world = World(team, tmp_path / "files", chance)
    weights = {"confirm": 3, "add": 3, "prune": 1, "rm": 2, "prompt": 1, "chat": 3, "wipe": 1}
    weights["sync"] = 5
    for name in chance.choices(list(weights), list(weights.values()), k=60):
        index = chance.randrange(2)
        print(json.dumps([index, name]))
        getattr(world, name)(*world.stores[index])
        world.check(*world.stores[index])

    for store in [*world.stores, world.stores[0]]:
        world.sync(*store)
        world.check(*store)
    assert world.stores[0][1].live() == world.stores[1][1].live()
    shared = b"".join(team.s3.get(key) for key in team.s3.keys(team.prefix))
    assert not any(holds(shared, word) for word in world.private)
    assert all(kvgraft.json("check")["ok"] for kvgraft, _ in world.stores)
