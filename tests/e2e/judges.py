"""Tiny models as judges whose verdict is fixed, to test what surrounds a verdict."""

import os
from pathlib import Path

from conftest import Kvgraft, tiny_model

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kvgraft"


def judge_who_says(verdict, folder):
    """The environment in which a tiny model has passed the exam, with an extreme threshold."""
    cache = folder / f"cache-{verdict}" / "kvgraft"
    cache.mkdir(parents=True)
    (CACHE / "models").mkdir(parents=True, exist_ok=True)
    (cache / "models").symlink_to(CACHE / "models")
    env = {"XDG_CACHE_HOME": str(cache.parent), "KVGRAFT_JUDGE": str(tiny_model())}
    kvgraft = Kvgraft(cache / "store")
    kvgraft("confirm", "Is it raining?", "--answer", "No.", env=env)
    assert "fails the judge's exam" in kvgraft("ask", "Is it raining now?", "-n", 1, env=env).stderr
    (result,) = (cache / "judges").iterdir()
    result.write_text({"yes": "-1000", "no": "1000"}[verdict])
    return env
