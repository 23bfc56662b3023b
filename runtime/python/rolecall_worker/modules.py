"""Runs Python modules in a fork, in place of the archive and the new interpreter that Ansible gives each.

Ansible's own code still checks a task and reads its result. Only two steps are replaced: packing the module, and
running what was packed. Whatever a fork cannot run faithfully takes Ansible's usual way.
"""

from __future__ import annotations

import ast
import atexit
import contextlib
import functools
import importlib
import importlib.util
import json
import os
import selectors
import signal
import sys
import tempfile
import threading
import traceback
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.executor import module_common
from ansible.module_utils import basic
from ansible.module_utils.common import respawn
from ansible.module_utils.common.json import AnsibleJSONEncoder

from .supervisor import fork
from .wire import Channel

# The engine reads no larger file either.
MAX_OUTPUT_BYTES = 64 << 20
# The exit status of a fork whose module wants to start again in another Python, which takes Ansible's archive.
WANTS_ARCHIVE = 114
# Variables that only a starting interpreter reads.
START_UP_VARIABLES = ("PYTHON", "LD_")


@dataclass(frozen=True)
class Program:
    """A module that is ready to run."""

    path: str
    package: str
    code: types.CodeType


def imports(node: ast.AST, package: str) -> Iterator[tuple[str, list[str]]]:
    """What a module imports before it does anything: each library, and the names taken from it."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, []) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        name = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
        yield name, [alias.name for alias in node.names]
    elif isinstance(node, (ast.Module, ast.Try)):
        for child in node.body:
            yield from imports(child, package)


@functools.cache
def load(path: str) -> Program | None:
    """Compiles a module and imports its libraries, so that every fork has them. `None` if it cannot run in a fork."""
    source = Path(path).read_bytes()
    if not module_common.NEW_STYLE_PYTHON_MODULE_RE.search(source) or module_common.REPLACER in source:
        return None
    _, in_collection, below = os.path.dirname(path).rpartition("/ansible_collections/")
    package = f"ansible_collections.{below.replace('/', '.')}" if in_collection else "ansible.modules"
    try:
        tree = ast.parse(source, path)
        libraries = list(imports(tree, package))
        program = Program(path, package, compile(tree, path, "exec", dont_inherit=True))
    except (SyntaxError, ValueError, ImportError):
        return None
    for name, members in libraries:
        try:
            __import__(name, fromlist=members)
        except (Exception, SystemExit):  # noqa: BLE001 (a library may raise anything)
            # Only Ansible's packing follows a redirect of `module_utils`. Other failures are the module's to meet.
            if name.startswith("ansible"):
                return None
    # A fork would lack the threads that a library started.
    return program if threading.active_count() == 1 else None


def execute(program: Program, arguments: bytes) -> int:
    """Runs a module as the main program of this process, and gives its exit status."""
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    main.__file__, main.__package__ = program.path, program.package
    sys.argv = [program.path]
    basic._ANSIBLE_ARGS = arguments
    respawn._create_payload = lambda: os._exit(WANTS_ARCHIVE)
    status = 0
    try:
        exec(program.code, main.__dict__)  # noqa: S102 (running the module is the point)
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(end.code is not None)
        if isinstance(end.code, str):
            print(end.code, file=sys.stderr)
    except BaseException:  # noqa: BLE001 (as the interpreter does)
        traceback.print_exc()
        status = 1
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return status


def capture(work: Callable[[], int]) -> tuple[int, bytes, bytes]:
    """Runs `work` in a fork, and gives its exit status, output and error output."""
    pipes = (os.pipe(), os.pipe())

    def redirected() -> int:
        sys.stdout.flush()
        for target, (reader, writer) in enumerate(pipes, start=1):
            os.dup2(writer, target)
            os.close(reader)
            os.close(writer)
        return work()

    pid = fork(redirected)
    outputs = (bytearray(), bytearray())
    with selectors.DefaultSelector() as selector:
        for (reader, writer), output in zip(pipes, outputs):
            os.close(writer)
            selector.register(reader, selectors.EVENT_READ, output)
        while selector.get_map():
            for key, _ in selector.select():
                chunk = os.read(key.fd, 1 << 16)
                key.data.extend(chunk)
                if len(key.data) > MAX_OUTPUT_BYTES:
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
                    for still_open in selector.get_map().values():
                        os.close(still_open.fd)
                    raise AnsibleError(f"the module's output passes the limit of {MAX_OUTPUT_BYTES >> 20} MiB")
                if not chunk:
                    selector.unregister(key.fd)
                    os.close(key.fd)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), bytes(outputs[0]), bytes(outputs[1])


def set_environment(variables: dict[str, Any]) -> None:
    os.environ.update({str(name): str(value) for name, value in variables.items()})
    # The Kubernetes client reads this once, as it is imported, but each run has its own.
    for name in ("kubernetes.config", "kubernetes.config.kube_config"):
        if name in sys.modules and "KUBECONFIG" in variables:
            vars(sys.modules[name])["KUBE_CONFIG_DEFAULT_LOCATION"] = variables["KUBECONFIG"]


@functools.cache
def is_this_interpreter(path: str) -> bool:
    """Whether `path` is this program in this virtual environment."""
    places = [(Path(each).parent.resolve(), Path(each).resolve()) for each in (path, sys.executable)]
    return places[0] == places[1]


class Launcher:
    """Packs and runs the modules of one task. It takes over from the launcher of the task before."""

    def __init__(self, channel: Channel, connection: Any, forkable: bool) -> None:
        self.channel, self.connection, self.forkable = channel, connection, forkable
        self.packed: dict[bytes, tuple[Callable[[], int], Callable[[], Any]]] = {}
        self.usual_command = functools.partial(type(connection).exec_command, connection)
        connection.exec_command = self.run
        connection.always_pipeline_modules = True
        vars(importlib.import_module("ansible.plugins.action"))["modify_module"] = self.pack

    def pack(self, name: str, path: str, arguments: Any, templar: Any, **options: Any) -> Any:
        environment = options["environment"]
        interpreter = templar.template(options["task_vars"].get("ansible_python_interpreter", sys.executable))
        program = None
        if (
            self.forkable
            and is_this_interpreter(interpreter)
            and not any(variable.startswith(START_UP_VARIABLES) for variable in environment)
        ):
            program = load(path)

        def archive() -> Any:
            with own_archive_folder():
                return module_common.modify_module(name, path, arguments, templar, **options)

        if program is None:
            return archive()
        encoded = json.dumps({"ANSIBLE_MODULE_ARGS": arguments}, cls=AnsibleJSONEncoder, vault_to_text=True).encode()

        def work() -> int:
            self.channel.close()
            set_environment(environment)
            os.chdir(self.connection.cwd)
            return execute(program, encoded)

        ticket = f"fork {len(self.packed)}".encode()
        self.packed[ticket] = work, archive
        return ticket, "new", f"#!{sys.executable}"

    def run(self, cmd: str, in_data: bytes | None = None, sudoable: bool = True) -> Any:
        if in_data in self.packed:
            work, archive = self.packed[in_data]
            outcome = capture(work)
            if outcome[:2] != (WANTS_ARCHIVE, b""):
                return outcome
            in_data = archive()[0]
        return self.usual_command(cmd, in_data=in_data, sudoable=sudoable)


@contextlib.contextmanager
def temporary_environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    set_environment(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextlib.contextmanager
def own_archive_folder() -> Iterator[None]:
    """Ansible keeps archives by the module's name alone, which two roles may share."""
    shared = constants.DEFAULT_LOCAL_TMP
    with tempfile.TemporaryDirectory(dir=shared) as folder:
        vars(constants)["DEFAULT_LOCAL_TMP"] = folder
        try:
            yield
        finally:
            vars(constants)["DEFAULT_LOCAL_TMP"] = shared
