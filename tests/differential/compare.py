"""Compares `ansible-operator playbook` with ansible-core on generated templates and YAML."""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from ansible.module_utils.common.json import AnsibleJSONEncoder
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.loader import init_plugin_loader
from ansible.template import Templar
from ansible.utils.display import Display
from documented import Answer, Outcome, adjust_ansible, adjust_templar, difference
from generate import Case, cases

BATCH = 200
TIMEOUT_SECONDS = 300
# A result that shows the address of a Python object, which no role can rely on.
ADDRESS = " at 0x"


def ask_ansible(case: Case) -> Answer | None:
    """What a task's argument would be, in this process; `None` if that cannot be compared."""
    templar, answer = Templar(DataLoader(), json.loads(json.dumps(case.variables))), Answer({"error": True})
    adjust_templar(templar, answer)
    try:
        result = templar.template(case.template)
    except Exception as exception:  # noqa: BLE001 - any failure of the template fails the task
        answer.exception = exception
        return answer
    try:
        text = json.dumps(result, cls=AnsibleJSONEncoder)
    except TypeError:
        return None
    answer.outcome = {"expect": json.loads(text)}
    return None if ADDRESS in text else answer


def ask_rolecall(binary: Path, batch: list[Case]) -> list[Outcome]:
    """Evaluate a batch in one play, which is halved if it breaks as a whole."""
    tasks: list[dict[str, Any]] = [
        {"debug": {"msg": {"value": case.template}}, "vars": case.variables, "register": f"r{n}", "ignore_errors": True}
        for n, case in enumerate(batch)
    ]
    names = ", ".join(task["register"] for task in tasks)
    tasks.append({"copy": {"dest": "{{ playbook_dir }}/result.json", "content": "{{ [" + names + "] | to_json }}"}})
    with tempfile.TemporaryDirectory() as folder:
        playbook = Path(folder, "playbook.yml")
        playbook.write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
        run = subprocess.run([binary, "playbook", playbook], capture_output=True, timeout=TIMEOUT_SECONDS, check=False)
        if run.returncode == 0:
            results = json.loads(Path(folder, "result.json").read_text())
            return [{"error": r["msg"]} if r.get("failed") else {"expect": r["msg"]["value"]} for r in results]
    if len(batch) == 1:
        return [{"crash": (run.stdout + run.stderr).decode(errors="replace")[-300:]}]
    return ask_rolecall(binary, batch[: len(batch) // 2]) + ask_rolecall(binary, batch[len(batch) // 2 :])


def agree(expected: Outcome, got: Outcome) -> bool:
    """Any two errors agree. Values are compared as JSON text, which tells 1, 1.0 and true apart."""
    return "error" in got if "error" in expected else json.dumps(expected) == json.dumps(got)


def main() -> int:
    """Print each case that differs as a line for a conformance file, followed by our answer."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the ansible-operator to test")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=5000)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    Display().warning = lambda *_args, **_options: None
    init_plugin_loader()
    adjust_ansible()

    generated = enumerate(itertools.islice(cases(options.seed), options.cases))
    compared = failing = different = 0
    documented: Counter[str] = Counter()
    while batch := list(itertools.islice(generated, BATCH)):
        known = [(number, case, answer) for number, case in batch if (answer := ask_ansible(case))]
        answers = ask_rolecall(options.binary.resolve(), [case for _, case, _ in known])
        for (number, case, answer), got in zip(known, answers, strict=True):
            compared += 1
            failing += "error" in answer.outcome
            if agree(answer.outcome, got):
                continue
            if reason := difference(case.template, answer, got):
                documented[reason] += 1
            else:
                different += 1
                name = f"differential/{options.seed}-{number}"
                line = {"id": name, "vars": case.variables, "template": case.template} | answer.outcome
                print(json.dumps(line, ensure_ascii=False), f"  got {json.dumps(got)}", sep="\n", flush=True)
    for reason, count in documented.items():
        print(f"documented, {count} times: {reason}")
    print(f"seed {options.seed}: {compared} compared, of which {failing} fail in Ansible; {different} differ")
    return 1 if different else 0


if __name__ == "__main__":
    sys.exit(main())
