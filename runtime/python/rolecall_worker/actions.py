"""Finds the action plugin behind a task, and gives it the objects that it expects of Ansible."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from ansible.errors import AnsibleAction, AnsibleError
from ansible.playbook.block import Block
from ansible.playbook.play import Play
from ansible.playbook.play_context import PlayContext
from ansible.playbook.role import Role
from ansible.playbook.task import Task
from ansible.plugins import loader as plugins

from .modules import Launcher
from .variables import EngineTemplar
from .wire import decode

# ansible-core's own action for a module that has none.
NORMAL = "ansible.legacy.normal"


@dataclass(frozen=True)
class Action:
    """What a task's module name stands for."""

    plugin: str
    module_path: str | None
    full_name: str


@functools.cache
def find(name: str, collections: tuple[str, ...]) -> Action | None:
    module = plugins.module_loader.find_plugin_with_context(name, ".py", collection_list=list(collections))
    if not module.resolved:
        module = plugins.module_loader.find_plugin_with_context(name, collection_list=list(collections))
    path = module.plugin_resolved_path if module.resolved else None
    if module.resolved and module.action_plugin:
        return Action(module.action_plugin, path, module.resolved_fqcn)
    action = plugins.action_loader.find_plugin_with_context(name, collection_list=list(collections))
    if action.resolved:
        return Action(name, path, action.resolved_fqcn)
    return Action(NORMAL, path, module.resolved_fqcn) if module.resolved else None


@functools.cache
def local_connection() -> Any:
    play_context = PlayContext()
    play_context.connection, play_context.remote_addr = "local", "localhost"
    connection = plugins.connection_loader.get("local", play_context, None)
    connection.set_options()
    connection._shell.set_options()
    return connection


def make_task(request: dict[str, Any], action: Action, role_path: str | None) -> Any:
    task = Task(block=Block(play=Play()))
    task.name, task.action, task.resolved_action = request["task"], request["name"], action.full_name
    task.args = decode(request["arguments"])
    task.collections = request["collections"]
    task.check_mode, task.diff, task.no_log = request["check_mode"], request["diff_mode"], request["no_log"]
    task.environment = [decode(request["task_environment"])]
    task.get_search_path = lambda: list(request["search_path"])
    task.get_path = lambda: request["place"]
    if role_path:
        task._role = Role()
        task._role._role_name, task._role._role_path = request["role"], role_path
    return task


def run(request: dict[str, Any], action: Action, templar: EngineTemplar, forkable: bool) -> dict[str, Any]:
    variables = templar.available_variables
    connection = local_connection()
    Launcher(variables.channel, connection, forkable)
    handler = plugins.action_loader.get(
        action.plugin,
        task=make_task(request, action, variables.get("role_path")),
        connection=connection,
        play_context=connection._play_context,
        loader=templar._loader,
        templar=templar,
        shared_loader_obj=plugins,
        collection_list=request["collections"],
    )
    if handler is None:
        raise AnsibleError(f"the action plugin '{action.plugin}' was not found")
    try:
        result = handler.run(task_vars=variables)
    except AnsibleAction as early_end:
        result = early_end.result
    finally:
        handler.cleanup()
    if not isinstance(result, dict):
        raise AnsibleError(f"the action plugin returned {type(result).__name__} instead of a dictionary")
    # Ansible keeps these out of a registered result.
    return {key: value for key, value in result.items() if key != "invocation" and not str(key).startswith("_ansible_")}
