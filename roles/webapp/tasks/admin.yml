- name: Keep a generated password
  ansible.builtin.include_tasks: generated_secret.yml
  vars:
    secret_name: "{{ webapp_admin_secret }}"
    secret_data:
      password: "{{ webapp_new_password }}"
    secret_owned: "{{ delete_admin_secret }}"
  when: not admin_password_secret

- name: Read the password
  ansible.builtin.include_role:
    name: webapp_common
    tasks_from: read_secret
  vars:
    secret_name: "{{ webapp_admin_secret }}"
    secret_keys: [password]

- name: Note the password's digest
  ansible.builtin.set_fact:
    webapp_admin_digest: "{{ webapp_secret_digest }}"
