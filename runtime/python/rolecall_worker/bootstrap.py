"""Runs as `python -c`: takes the other files from standard input, which is a socket, and starts the supervisor."""

from __future__ import annotations

import sys

# `-c` puts the working folder first, where a role's `collections` or `yaml` folder would hide a library.
sys.path[:] = [entry for entry in sys.path if entry]


def main() -> None:
    import json
    import os
    import socket
    import types

    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    size = int.from_bytes(control.recv(4, socket.MSG_WAITALL), "big")
    start = json.loads(control.recv(size, socket.MSG_WAITALL))
    try:
        for name, source in start["sources"]:
            module = sys.modules[name] = types.ModuleType(name)
            module.__package__ = "rolecall_worker"
            exec(compile(source, f"<{name}>", "exec"), module.__dict__)  # noqa: S102 (our own source)
        sys.modules["rolecall_worker.worker"].preload(start["collection_roots"])
    except Exception as error:  # noqa: BLE001 (whatever it is, the caller is told)
        refusal = json.dumps(["unavailable", f"{sys.executable} cannot load ansible-core: {error}"]) + "\n"
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            with socket.socket(fileno=descriptors[0]) as caller, caller.makefile("rb") as requests:
                requests.readline()
                caller.sendall(refusal.encode())
        return
    sys.modules["rolecall_worker.supervisor"].Supervisor(control, sys.modules["rolecall_worker.worker"].serve).run()


if __name__ == "__main__":
    main()
