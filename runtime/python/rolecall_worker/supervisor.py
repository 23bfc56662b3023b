"""Forks a worker for each socket that it is sent, and ends that worker when the other end is closed.

A fork starts in milliseconds and shares the memory of ansible-core. Since the supervisor only waits, a worker that
hangs is still ended, even after the operator was killed.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import json
import os
import select
import signal
import socket
from collections.abc import Callable


def fork(work: Callable[[], int]) -> int:
    """Runs `work` in a child that exits with its result, and gives the child's id."""
    if pid := os.fork():
        return pid
    code = 1
    try:
        # The parent's handlers remove files that it still needs.
        atexit._clear()
        code = work()
    finally:
        os._exit(code)


def exit_message(status: int) -> bytes:
    """The message for a process that ended with this wait status. It first ends any half-written line."""
    code = os.waitstatus_to_exitcode(status)
    cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
    return f"\n{json.dumps(['died', cause])}\n".encode()


class Supervisor:
    def __init__(self, control: socket.socket, serve: Callable[[socket.socket], int]) -> None:
        self.control = control
        self.serve = serve
        self.workers: dict[int, socket.socket] = {}
        self.signals, self.signal_writer = socket.socketpair()

    def run(self) -> None:
        self.signal_writer.setblocking(False)
        signal.set_wakeup_fd(self.signal_writer.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Collecting what is loaded by now would only copy its pages into each fork.
        gc.freeze()
        try:
            while self.step():
                pass
        finally:
            for pid in list(self.workers):
                self.end(pid)

    def step(self) -> bool:
        poll = select.poll()
        poll.register(self.control, select.POLLIN)
        poll.register(self.signals, select.POLLIN)
        for channel in self.workers.values():
            poll.register(channel, select.POLLHUP)
        ready = {descriptor for descriptor, _ in poll.poll()}
        if self.signals.fileno() in ready:
            self.signals.recv(4096)
        for pid, channel in list(self.workers.items()):
            # The worker is not reaped yet, so that its id cannot pass to another process before `end` uses it.
            if channel.fileno() in ready or os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                self.end(pid)
        if self.control.fileno() in ready:
            descriptors = socket.recv_fds(self.control, 1, 1)[1]
            if not descriptors:
                return False
            self.start(socket.socket(fileno=descriptors[0]))
        return True

    def start(self, channel: socket.socket) -> None:
        def work() -> int:
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (self.control, self.signals, self.signal_writer, *self.workers.values()):
                inherited.close()
            return self.serve(channel)

        channel.set_inheritable(False)
        self.workers[fork(work)] = channel

    def end(self, pid: int) -> None:
        """Ends a worker and all that it started."""
        for kill in (os.kill, os.killpg):
            with contextlib.suppress(ProcessLookupError):
                kill(pid, signal.SIGKILL)
        _, status = os.waitpid(pid, 0)
        with self.workers.pop(pid) as channel, contextlib.suppress(OSError):
            channel.send(exit_message(status), socket.MSG_DONTWAIT)
