def test_version(kvgraft):
    assert kvgraft("--version").stdout.startswith("kvgraft 0.")


def test_unknown_command_is_one_line_of_bad_usage(kvgraft):
    (line,) = kvgraft("frobnicate", status=2).stderr.splitlines()
    assert "frobnicate" in line
