"""Answers the engine's requests, one at a time, for one set of plugin folders.

Filters and tests run in the worker itself. Lookups, action plugins and modules are loaded in it and then run in a fork,
since they are given the credentials of one run.
"""

from __future__ import annotations

import functools
import os
import pkgutil
import socket
import sys
import traceback
from collections.abc import Callable
from typing import Any

from ansible import module_utils
from ansible.errors import AnsibleError, AnsibleUndefinedVariable
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultSecret
from ansible.plugins import loader as plugins
from ansible.template.vars import AnsibleJ2Vars
from ansible.utils.display import Display
from jinja2 import UndefinedError

from . import actions, modules
from .supervisor import exit_message, fork
from .variables import EngineTemplar, Variables
from .wire import Channel, decode, encode

Request = dict[str, Any]
# What a handler gives when a fork has sent the answer.
FORKED = object()
# The exit status of a fork that has answered. It is not 0, with which a plugin might exit by itself.
ANSWERED = 113


class MissingPluginError(Exception):
    """There is no plugin of the requested name."""


def preload(collection_roots: list[str]) -> None:
    """Does once, in the supervisor, what every worker would otherwise repeat."""
    plugins.init_plugin_loader(collection_roots)
    plugins.module_loader.find_plugin_with_context("ansible.builtin.ping")
    actions.local_connection()


def serve(connection: socket.socket) -> int:
    worker = Worker(Channel(connection))
    while request := worker.channel.receive():
        worker.answer(functools.partial(worker.handle, request))
    return 0


@functools.cache
def template_plugin(kind: str, name: str) -> Any:
    try:
        return (plugins.filter_loader if kind == "filter" else plugins.test_loader).get(name)
    except KeyError:
        return None


def describe(error: BaseException) -> str:
    """An exception's message. One that no plugin meant to raise also gets its type and place."""
    if isinstance(error, (AnsibleError, UndefinedError)):
        return str(error)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<")]
    place = f" ({frames[-1].filename}:{frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


class Worker:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.configured = False
        self.forkable = True
        Display()._final_q = channel

    def configure(self, folders: list[str]) -> None:
        for folder in folders:
            plugins.add_all_plugin_dirs(folder)
        own = list(module_utils.__path__)
        added = [path for path in plugins.module_utils_loader._get_paths(subdirs=False) if path not in own]
        module_utils.__path__[:] = added + own
        # A role may replace a library of ansible-core, whose original is loaded here already.
        names = (f"{module_utils.__name__}.{library.name}" for library in pkgutil.iter_modules(added))
        self.forkable = not any(name in sys.modules for name in names)
        self.configured = True

    def answer(self, work: Callable[[], Any]) -> int:
        """Sends what `work` gives or raises, unless a fork has answered."""
        try:
            result = work()
            if result is not FORKED:
                self.channel.send("done", encode(result))
        except MissingPluginError:
            self.channel.send("missing")
        except (AnsibleUndefinedVariable, UndefinedError) as error:
            self.channel.send("undefined", describe(error))
        except (Exception, SystemExit) as error:  # noqa: BLE001 (a plugin may raise anything)
            self.channel.send("failed", describe(error))
        sys.stdout.flush()
        return ANSWERED

    def handle(self, request: Request) -> Any:
        if not self.configured:
            self.configure(request["folders"])
        if request["do"] == "find":
            return self.find(request)
        if request["kind"] == "module":
            return self.run_task(request)
        return self.run_lookup(request) if request["kind"] == "lookup" else self.apply(request)

    def find(self, request: Request) -> str | None:
        """The plugin's full name, if there is such a plugin."""
        kind, name = request["kind"], request["name"]
        if kind == "module":
            action = actions.find(name, tuple(request["collections"]))
            return action.full_name if action else None
        if kind == "lookup":
            return name if plugins.lookup_loader.has_plugin(name) else None
        plugin = template_plugin(kind, name)
        return plugin.ansible_name if plugin else None

    def apply(self, request: Request) -> Any:
        plugin = template_plugin(request["kind"], request["name"])
        if plugin is None:
            raise MissingPluginError
        function, arguments = plugin.j2_function, decode(request["arguments"])
        if wanted := getattr(function, "jinja_pass_arg", None):
            templar = EngineTemplar(DataLoader(), Variables(self.channel))
            environment = templar.environment
            context = environment.from_string("").new_context(AnsibleJ2Vars(templar, environment.globals), shared=True)
            offers = {"context": context, "eval_context": context.eval_ctx, "environment": environment}
            arguments.insert(0, offers[wanted.name])
        return function(*arguments, **decode(request["keywords"]))

    def run_lookup(self, request: Request) -> object:
        if plugins.lookup_loader.get(request["name"], class_only=True) is None:
            raise MissingPluginError

        def run(templar: EngineTemplar) -> Any:
            lookup = plugins.lookup_loader.get(request["name"], loader=templar._loader, templar=templar)
            terms, keywords = decode(request["arguments"]), decode(request["keywords"])
            return lookup.run(terms, variables=templar.available_variables, **keywords)

        return self.isolate(request, run)

    def run_task(self, request: Request) -> object:
        action = actions.find(request["name"], tuple(request["collections"]))
        if action is None:
            raise MissingPluginError
        plugins.action_loader.get(action.plugin, class_only=True, collection_list=request["collections"])
        if action.module_path and self.forkable:
            with modules.temporary_environment(decode(request["task_environment"])):
                modules.load(action.module_path)

        def run(templar: EngineTemplar) -> Any:
            return actions.run(request, action, templar, self.forkable)

        # The normal action runs no code but ansible-core's until it starts the module, which is one fork less.
        return self.in_task(request, run) if action.plugin == actions.NORMAL else self.isolate(request, run)

    def in_task(self, request: Request, work: Callable[[EngineTemplar], Any]) -> Any:
        Display().verbosity = request["verbosity"]
        loader = DataLoader()
        loader.set_basedir(request["base_dir"])
        loader.set_vault_secrets([("default", VaultSecret(bytes(secret))) for secret in request["vault_passwords"]])
        try:
            with modules.temporary_environment(request["run_environment"]):
                return work(EngineTemplar(loader, Variables(self.channel)))
        finally:
            loader.cleanup_all_tmp_files()

    def isolate(self, request: Request, work: Callable[[EngineTemplar], Any]) -> object:
        """Lets a fork answer the request."""
        sys.stdout.flush()
        _, status = os.waitpid(fork(lambda: self.answer(lambda: self.in_task(request, work))), 0)
        if os.waitstatus_to_exitcode(status) != ANSWERED:
            self.channel.connection.sendall(exit_message(status))
        return FORKED
