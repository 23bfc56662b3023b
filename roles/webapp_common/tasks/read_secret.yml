# Reads the Secret secret_name into webapp_secret, and fails unless it has all of secret_keys.
- name: Read the Secret {{ secret_name }}
  kubernetes.core.k8s_info:
    kind: Secret
    name: "{{ secret_name }}"
    namespace: "{{ webapp_namespace }}"
  register: webapp_secret
  no_log: true

- name: Check the Secret {{ secret_name }}
  ansible.builtin.assert:
    that: webapp_secret.resources[0].data | default({}) | list is superset(secret_keys)
    fail_msg: "The Secret {{ secret_name }} must exist and have the keys {{ secret_keys | join(', ') }}"
    quiet: true
