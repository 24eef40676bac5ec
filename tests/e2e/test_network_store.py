"""A store on a network file system, as a table of mounts that the test writes makes it seem."""

import subprocess

import pytest
from conftest import BINARY
from test_flywheel import READY, as_lines


@pytest.mark.parametrize("kind", ["nfs4", "fuse.sshfs"])
def test_a_store_on_the_network_is_refused_and_left_alone(kvgraft, tmp_path, kind):
    home = tmp_path / "my home"
    (home / "local").mkdir(parents=True)
    (tmp_path / "link").symlink_to(home)
    escaped = str(home).replace(" ", "\\040")
    mounts = (
        f"disk / ext4 rw 0 0\ndisk {escaped}/local xfs rw 0 0\nhost:/ {escaped} {kind} rw 0 0\n"
    )
    (tmp_path / "mounts").write_text(mounts)

    def learn(store):
        script = f'mount --bind {tmp_path}/mounts /proc/$$/mounts && exec "$@"'
        command = [BINARY, "learn", "-", "--lazy", "--store", store]
        return subprocess.run(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", *command],
            env=kvgraft.env,
            input=as_lines(READY),
            capture_output=True,
            text=True,
        )

    refused = learn(tmp_path / "link" / "store")
    assert refused.returncode == 1 and f"network file system ({kind})" in refused.stderr
    assert not list(home.rglob("*.db*"))
    assert "deposited" in learn(home / "local" / "store").stdout
