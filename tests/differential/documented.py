"""The differences from ansible-core that docs/compatibility.md lists, each as narrowly as it can be told.

Where Ansible can be given our behaviour, it is, so that the rest of the case is still compared.
"""

from dataclasses import dataclass
from typing import Any

from ansible.module_utils.common.yaml import SafeLoader
from ansible.template import AnsibleEnvironment, AnsibleUndefined, Templar
from jinja2 import UndefinedError
from markupsafe import Markup

Outcome = dict[str, Any]


@dataclass
class Answer:
    """What Ansible made of a case."""

    outcome: Outcome
    exception: Exception | None = None
    # Whether Jinja tripped over an undefined constant while compiling, after which Ansible keeps the template's text.
    is_left_as_written: bool = False


def adjust_ansible() -> None:
    """A bare `=` is text in YAML, an undefined value prints without its fields, and printed `Markup` is plain text."""
    concat = AnsibleEnvironment.concat

    def join(pieces: Any) -> Any:
        joined = concat(pieces)
        return str(joined) if isinstance(joined, Markup) else joined

    AnsibleEnvironment.concat = staticmethod(join)
    SafeLoader.add_constructor("tag:yaml.org,2002:value", SafeLoader.construct_yaml_str)
    AnsibleUndefined.__repr__ = lambda _self: "AnsibleUndefined"


def snapshot(value: Any) -> Any:
    """A copy that later changes do not reach."""
    if isinstance(value, dict):
        return {key: snapshot(item) for key, item in value.items()}
    return type(value)(map(snapshot, value)) if type(value) in (list, tuple) else value


def adjust_templar(templar: Templar, answer: Answer) -> None:
    """A list or mapping is printed as it is at that moment. Also notes in `answer` how compiling went."""
    finalize, compile_text = templar.environment.finalize, templar.environment.from_string

    def from_string(text: str) -> Any:
        try:
            return compile_text(text)
        except UndefinedError:
            answer.is_left_as_written = True
            raise

    templar.environment.finalize = lambda value: snapshot(finalize(value))
    templar.environment.from_string = from_string


def difference(template: str, answer: Answer, got: Outcome) -> str | None:
    """The documented difference that explains why `got` is not Ansible's answer."""
    expected, error = str(answer.outcome.get("expect")), got.get("error", "")
    if answer.is_left_as_written and "crash" not in got:
        return "a template that tests an undefined constant is evaluated"
    if "dictionary changed size during iteration" in str(answer.exception) and "crash" not in got:
        return "a mapping may change its size in a loop over it"
    if "holds itself" in error and ("[...]" in expected or "{...}" in expected):
        return "a value that holds itself cannot be printed"
    if error and "AnsibleUndefined" in expected and (".items()" in template or ".values()" in template):
        return "a mapping's items or values cannot be printed if one is undefined"
    if isinstance(answer.exception, OverflowError | MemoryError) and "passed the limit on" in got.get("crash", ""):
        return "a limit fails the run and not just the task"
    return None
