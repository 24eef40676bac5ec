import pytest


def test_version(kvgraft):
    assert kvgraft("--version").stdout.startswith("kvgraft 0.")


def test_loads_no_library_from_the_working_folder(kvgraft, tmp_path, monkeypatch):
    for name in ("libcurl.so.4", "libstdc++.so.6"):
        (tmp_path / name).write_text("not a library")
    monkeypatch.chdir(tmp_path)
    assert kvgraft("--version").stdout.startswith("kvgraft ")


def test_common_flags_may_stand_before_the_command(kvgraft, tmp_path):
    flags = ["--tenant", "run", "--json", f"--store={tmp_path}", "-ngl", 0]
    assert kvgraft(*flags, "status").stdout == kvgraft("status", *flags).stdout
    assert "--prompts" in kvgraft("--help", "gc").stdout


def test_unknown_command_is_one_line_of_bad_usage(kvgraft):
    (line,) = kvgraft("frobnicate", status=2).stderr.splitlines()
    assert "frobnicate" in line
    assert "did you mean" not in line


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("lern", "learn"), ("stauts", "status"), ("server", "serve"), ("ASK", "ask")],
)
def test_a_mistyped_command_names_the_nearest(kvgraft, typed, meant):
    message = kvgraft("--json", typed, "x", "-n", 3, status=2).stderr
    assert f"no command '{typed}'; did you mean '{meant}'?" in message
