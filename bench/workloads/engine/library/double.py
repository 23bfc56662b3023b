"""The smallest useful module: what it costs is the cost of reaching Python."""

from ansible.module_utils.basic import AnsibleModule


def main() -> None:
    module = AnsibleModule(argument_spec={"number": {"type": "int", "required": True}})
    module.exit_json(changed=False, doubled=2 * module.params["number"])


if __name__ == "__main__":
    main()
