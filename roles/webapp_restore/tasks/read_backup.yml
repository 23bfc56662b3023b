- name: Find the backup
  kubernetes.core.k8s_info:
    api_version: "{{ webapp_api }}"
    kind: WebAppBackup
    name: "{{ backup }}"
    namespace: "{{ webapp_namespace }}"
  register: restore_backups

- name: Check that it is complete
  ansible.builtin.assert:
    that: restore_backups.resources[0].status.phase | default('') == 'Complete'
    fail_msg: The WebAppBackup {{ backup }} does not exist, or is not complete
    quiet: true

- name: Read what it saved
  ansible.builtin.include_role:
    name: webapp_common
    tasks_from: read_secret
  vars:
    secret_name: "{{ restore_backup.status.secret }}"
    secret_keys: [password, spec.json]
