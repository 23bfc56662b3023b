# Every task states what should be, so a run can start from any state and a second run changes nothing.
- name: Provide the administrator's password
  ansible.builtin.import_tasks: admin.yml

- name: Provide the database
  ansible.builtin.import_tasks: database.yml

# `apply` also removes the fields that an earlier run set and this one does not.
- name: Run the application
  kubernetes.core.k8s:
    apply: true
    template: "{{ item }}.yaml.j2"
  loop:
    - settings
    - deployment
    - service

- name: Expose the application
  ansible.builtin.import_tasks: expose.yml
