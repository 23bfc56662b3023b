"""Values and messages as they cross the socket. `src/wire.rs` describes the format."""

from __future__ import annotations

import base64
import datetime
import json
import math
import pickle
import socket
from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any

from ansible.errors import AnsibleError, AnsibleUndefinedVariable
from ansible.parsing.yaml.objects import AnsibleVaultEncryptedUnicode
from ansible.template import AnsibleUndefined
from ansible.utils.native_jinja import NativeJinjaText
from ansible.utils.unsafe_proxy import AnsibleUnsafeText, NativeJinjaUnsafeText
from jinja2 import Undefined
from markupsafe import Markup

LARGEST_INTEGER = 2**63 - 1
TEXT_TYPES: dict[str, Any] = {
    "t": str,
    "T": AnsibleUnsafeText,
    "v": NativeJinjaText,
    "V": NativeJinjaUnsafeText,
    "m": Markup,
    "M": AnsibleUnsafeText,
}


def decode(wire: Any) -> Any:
    if type(wire) is str:
        return TEXT_TYPES[wire[0]](wire[1:])
    if type(wire) is not list:
        return wire
    tag, *parts = wire
    if tag == "map":
        items = map(decode, parts)
        return dict(zip(items, items))
    if tag == "list":
        return [decode(part) for part in parts]
    if tag == "tuple":
        return tuple(decode(part) for part in parts)
    if tag == "set":
        return {decode(part) for part in parts}
    return SCALARS[tag](*parts)


def moment(clock: str, offset: int | None) -> datetime.datetime:
    zone = None if offset is None else datetime.timezone(datetime.timedelta(seconds=offset))
    return datetime.datetime.fromisoformat(clock).replace(tzinfo=zone)


SCALARS: dict[str, Any] = {
    "int": int,
    "float": float,
    "bytes": base64.b64decode,
    "date": datetime.date.fromisoformat,
    "datetime": moment,
    "timedelta": datetime.timedelta,
    "undefined": lambda message: AnsibleUndefined(hint=message),
    "pickle": lambda pickled: pickle.loads(base64.b64decode(pickled)),
}


def encode(value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        mark = "v" if isinstance(value, NativeJinjaText) else "m" if isinstance(value, Markup) else "t"
        # `join` takes the characters alone, whatever a subclass does to `+` or `str`.
        return "".join((mark.upper() if hasattr(value, "__UNSAFE__") else mark, value))
    if isinstance(value, Undefined):
        return ["undefined", value._undefined_message]
    if isinstance(value, Mapping):
        return ["map", *(encode(part) for entry in value.items() for part in entry)]
    if isinstance(value, int):
        return int(value) if abs(value) <= LARGEST_INTEGER else ["int", str(value)]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else ["float", str(value)]
    if isinstance(value, AnsibleVaultEncryptedUnicode):
        return encode(value.data)
    if isinstance(value, (bytes, bytearray)):
        return ["bytes", base64.b64encode(value).decode()]
    if isinstance(value, tuple):
        return ["tuple", *map(encode, value)]
    if isinstance(value, (set, frozenset)):
        return ["set", *map(encode, value)]
    if isinstance(value, (Sequence, Iterator, KeysView, ItemsView, ValuesView)):
        return ["list", *map(encode, value)]
    if isinstance(value, datetime.datetime):
        offset = value.utcoffset()
        seconds = None if offset is None else int(offset.total_seconds())
        return ["datetime", value.replace(tzinfo=None).isoformat(), seconds]
    if isinstance(value, datetime.date):
        return ["date", value.isoformat()]
    if isinstance(value, datetime.timedelta):
        return ["timedelta", value // datetime.timedelta(seconds=1), value.microseconds]
    return ["object", repr(value), str(value), bool(value), pickled(value)]


def pickled(value: Any) -> str | None:
    """What lets an object of any other type come back whole, for the next filter in a chain."""
    try:
        return base64.b64encode(pickle.dumps(value)).decode()
    except (pickle.PickleError, TypeError, AttributeError):
        return None


class Channel:
    """The socket to the engine. The two ends take turns, so a fork may use it while its parent waits."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.lines = connection.makefile("rb")

    def send(self, *message: Any) -> None:
        self.connection.sendall(json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n")

    def receive(self) -> Any:
        line = self.lines.readline()
        return json.loads(line) if line else None

    def ask(self, question: str, *arguments: Any) -> Any:
        self.send(question, *arguments)
        kind, answer = self.receive()
        if kind == "value":
            return decode(answer)
        raise (AnsibleUndefinedVariable if kind == "undefined" else AnsibleError)(answer)

    def send_display(self, method: str, msg: object = "", *_: Any, **__: Any) -> None:
        """Takes what plugins give to Ansible's `Display`, as the queue of a forked Ansible worker does."""
        if method in ("warning", "deprecated"):
            self.send("warning", str(msg))
        else:
            print(msg, flush=True)

    def close(self) -> None:
        self.lines.close()
        self.connection.close()
