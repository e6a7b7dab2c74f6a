"""Runs a command as Docker does by default: with its capabilities, and without the calls that its profile refuses."""

import ctypes
import errno
import os
import sys

REFUSED = """acct add_key bpf clock_settime delete_module fanotify_init finit_module fsconfig fsmount fsopen fspick
get_mempolicy init_module io_uring_enter io_uring_register io_uring_setup kcmp kexec_load keyctl mbind mount
mount_setattr move_mount move_pages open_by_handle_at open_tree perf_event_open pidfd_getfd pivot_root process_madvise
quotactl reboot request_key set_mempolicy setdomainname sethostname setns swapoff swapon
syslog umount2 unshare userfaultfd"""
NAMESPACES = [0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000]
KEPT_CAPABILITIES = {0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 27, 29, 31}
ALLOW, FAIL, MASKED_EQUAL, DROP_CAPABILITY = 0x7FFF0000, 0x50000, 7, 24


class Comparison(ctypes.Structure):
    _fields_ = [
        ("argument", ctypes.c_uint),
        ("how", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    ]


def refuse(name, error, comparison=None):
    number = seccomp.seccomp_syscall_resolve_name(name.encode())
    conditions = (1, ctypes.byref(comparison)) if comparison else (0, None)
    assert seccomp.seccomp_rule_add_array(profile, FAIL | error, number, *conditions) == 0, name


seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
profile = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
for call in REFUSED.split():
    refuse(call, errno.EPERM)
for flag in NAMESPACES:
    refuse("clone", errno.EPERM, Comparison(0, MASKED_EQUAL, flag, flag))
refuse("clone3", errno.ENOSYS)
for capability in set(range(41)) - KEPT_CAPABILITIES:
    # An ordinary user has none to drop.
    ctypes.CDLL(None).prctl(DROP_CAPABILITY, capability, 0, 0, 0)
assert seccomp.seccomp_load(profile) == 0
os.execvp(sys.argv[1], sys.argv[1:])
