"""confined.py PLACE COMMAND...: runs the command as if on a stricter machine.

It holds no capability, and user namespaces are refused to it, as in a default Docker container.
Only this process and its children are affected.
"""

import ctypes
import errno
import os
import sys

ALLOW, ERRNO, MASKED_EQ = 0x7FFF0000, 0x50000, 7
CLONE_NEWUSER, NEW_LISTENER = 0x10000000, 8
CAPABILITY_VERSION = 0x20080522

# A call, the error that it gives, and perhaps an argument with the flag that it must have.
NO_NAMESPACES = [
    ("unshare", errno.EPERM),
    ("mount", errno.EPERM),
    ("clone3", errno.ENOSYS),
    ("clone", errno.EPERM, 0, CLONE_NEWUSER),
]
PLACES = {
    "container": [],
    "under a listener": [("seccomp", errno.EBUSY, 1, NEW_LISTENER)],
    "old kernel": [("landlock_create_ruleset", errno.ENOSYS)],
    "Landlock off": [("landlock_create_ruleset", errno.EOPNOTSUPP)],
}


def confine(refusals):
    libc, seccomp = ctypes.CDLL(None), ctypes.CDLL(f"{sys.base_prefix}/lib/libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
    for name, error, *flagged in refusals:
        condition = (ctypes.c_uint64 * 3)()
        if flagged:
            argument, flag = flagged
            condition[:] = argument | MASKED_EQ << 32, flag, flag
        call = seccomp.seccomp_syscall_resolve_name(name.encode())
        count = 1 if flagged else 0
        assert seccomp.seccomp_rule_add_array(rules, ERRNO | error, call, count, condition) == 0
    assert seccomp.seccomp_load(rules) == 0  # This also bars exec from giving capabilities back.
    assert libc.capset((ctypes.c_uint32 * 2)(CAPABILITY_VERSION), (ctypes.c_uint32 * 6)()) == 0
    assert libc.unshare(CLONE_NEWUSER) != 0


if __name__ == "__main__":
    confine(NO_NAMESPACES + PLACES[sys.argv[1]])
    os.execv(sys.argv[2], sys.argv[2:])
