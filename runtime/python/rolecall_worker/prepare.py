"""What must hold before ansible-core is imported. Loading this file sees to it."""

from __future__ import annotations

import os
from pathlib import Path

from ansible.release import __version__

# 2.19 replaced the templar and unsafe text, on which the bridge rests.
OLDEST, NEWEST = (2, 15), (2, 18)
# Kubernetes mounts /dev/shm writable even where the root is read-only.
SCRATCH_FOLDERS = ("/tmp", "/dev/shm")


def check_version() -> None:
    if not OLDEST <= tuple(int(part) for part in __version__.split(".")[:2]) <= NEWEST:
        raise ImportError(f"version {__version__} is not between 2.{OLDEST[1]} and 2.{NEWEST[1]}")


def choose_scratch_folder() -> None:
    """ansible-core makes a folder below its home as it is imported, so a read-only home needs another place."""
    home = Path(os.path.expanduser(os.environ.get("ANSIBLE_HOME", "~/.ansible")), "tmp").absolute()
    if os.access(next(folder for folder in (home, *home.parents) if os.path.exists(folder)), os.W_OK):
        return
    for folder in (os.environ.get("TMPDIR", ""), *SCRATCH_FOLDERS):
        if os.access(folder, os.W_OK):
            os.environ.setdefault("ANSIBLE_LOCAL_TEMP", folder)
            os.environ.setdefault("ANSIBLE_REMOTE_TEMP", folder)
            return


check_version()
choose_scratch_folder()
