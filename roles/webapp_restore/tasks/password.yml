- name: Read the backup
  ansible.builtin.import_tasks: read_backup.yml

- name: Look for the WebApp
  ansible.builtin.import_tasks: find_webapp.yml

# A supplied Secret is its author's, and is left alone.
- name: Overwrite the generated password
  kubernetes.core.k8s:
    state: patched
    kind: Secret
    name: "{{ restore_target.status.adminPasswordSecret }}"
    namespace: "{{ webapp_namespace }}"
    definition:
      data:
        password: "{{ webapp_secret.resources[0].data.password }}"
  when: restore_holder == restore_name and not restore_target.spec.adminPasswordSecret | default('')
  no_log: true
