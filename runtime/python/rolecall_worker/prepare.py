"""What must hold before ansible-core is imported. Loading this file sees to it."""

from __future__ import annotations

import os
import tempfile

from ansible.release import __version__

# 2.19 replaced the templar and unsafe text, on which the bridge rests.
OLDEST, NEWEST = (2, 15), (2, 18)
# Kubernetes mounts /dev/shm writable even where the root is read-only.
SCRATCH_FOLDERS = ("/tmp", "/dev/shm")


def check_version() -> None:
    if not OLDEST <= tuple(int(part) for part in __version__.split(".")[:2]) <= NEWEST:
        raise ImportError(f"version {__version__} is not between 2.{OLDEST[1]} and 2.{NEWEST[1]}")


def is_writable(folder: str) -> bool:
    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


def choose_scratch_folder() -> None:
    """ansible-core makes a folder below its home as it is imported, so a read-only home needs another place."""
    if is_writable(os.path.expanduser(os.environ.get("ANSIBLE_HOME", "~/.ansible")) + "/tmp"):
        return
    for folder in (os.environ.get("TMPDIR", ""), *SCRATCH_FOLDERS):
        if is_writable(folder):
            os.environ.setdefault("ANSIBLE_LOCAL_TEMP", folder)
            os.environ.setdefault("ANSIBLE_REMOTE_TEMP", folder)
            return


check_version()
choose_scratch_folder()
