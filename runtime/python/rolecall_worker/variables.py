"""A task's variables, fetched one at a time, and a templar that lets the engine evaluate them."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from ansible.template import Templar

from .wire import Channel, encode

ABSENT = object()
# The engine does not know which Python this is. Unless a role gives a path, they mean this one.
INTERPRETER_VARIABLES = ("ansible_playbook_python", "ansible_python_interpreter")


class Variables(MutableMapping[str, Any]):
    """The variables as they were written, templates included, which is how Ansible gives them to plugins."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.known: dict[str, Any] = {}
        self.edited = False

    def __getitem__(self, name: str) -> Any:
        if name not in self.known:
            self.known[name] = self.fetch(name)
        if self.known[name] is ABSENT:
            raise KeyError(name)
        return self.known[name]

    def fetch(self, name: str) -> Any:
        found = self.channel.ask("variable", str(name))
        if "hosts" in found:
            return {host: HostVariables(self.channel, host, names) for host, names in found["hosts"].items()}
        if name in INTERPRETER_VARIABLES and not str(found.get("value")).startswith(("/", "{")):
            return sys.executable
        return found.get("value", ABSENT)

    def __setitem__(self, name: str, value: Any) -> None:
        self.known[name] = value
        self.edited = True

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self[name] = ABSENT

    def __iter__(self) -> Iterator[str]:
        names = dict.fromkeys([*self.channel.ask("names"), *INTERPRETER_VARIABLES, *self.known])
        return (name for name in names if self.known.get(name) is not ABSENT)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def copy(self) -> Variables:
        twin = Variables(self.channel)
        twin.known, twin.edited = dict(self.known), self.edited
        return twin

    __copy__ = copy

    def __deepcopy__(self, memo: dict[int, Any]) -> Variables:
        twin = self.copy()
        twin.known = copy.deepcopy(self.known, {**memo, id(ABSENT): ABSENT})
        return twin

    def __or__(self, other: Mapping[str, Any]) -> Variables:
        twin = self.copy()
        twin.update(other)
        return twin

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self}


class HostVariables(Mapping[str, Any]):
    """One entry of `hostvars`, whose values are evaluated as they are read."""

    def __init__(self, channel: Channel, host: str, names: list[str]) -> None:
        self.channel, self.host, self.names = channel, host, names

    def __getitem__(self, name: str) -> Any:
        if name not in self.names:
            raise KeyError(name)
        return self.channel.ask("host_variable", self.host, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __deepcopy__(self, memo: dict[int, Any]) -> HostVariables:
        return self


class EngineTemplar(Templar):
    """Ansible's templar. The engine evaluates plain requests, so that native lookups and filters serve them."""

    def __init__(self, loader: Any, variables: Variables) -> None:
        super().__init__(loader, variables)
        self.usual_syntax = self.syntax()

    def syntax(self) -> list[Any]:
        return [value for value in vars(self.environment).values() if isinstance(value, (str, bool))]

    def template(self, variable: Any, *positional: Any, **options: Any) -> Any:
        variables = self.available_variables
        plain = not positional and all(USUAL_OPTIONS.get(name, ABSENT) == value for name, value in options.items())
        if (
            isinstance(variable, str)
            and "{" in variable
            and plain
            and isinstance(variables, Variables)
            and not variables.edited
            and self.syntax() == self.usual_syntax
        ):
            return variables.channel.ask("template", encode(variable))
        return super().template(variable, *positional, **options)


USUAL_OPTIONS = {
    "convert_bare": False,
    "convert_data": True,
    "disable_lookups": False,
    "escape_backslashes": True,
    "fail_on_undefined": True,
    "overrides": None,
    "preserve_trailing_newlines": True,
}
