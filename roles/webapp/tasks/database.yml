- name: Manage PostgreSQL
  when: not database_secret
  block:
    - name: Keep generated credentials
      ansible.builtin.include_tasks: generated_secret.yml
      vars:
        secret_name: "{{ webapp_database_secret }}"
        secret_data:
          host: "{{ webapp_postgres_name }}"
          port: "5432"
          database: appdata
          username: appowner
          password: "{{ webapp_new_password }}"
        secret_owned: "{{ delete_database }}"
        secret_unlocks_claim: "data-{{ webapp_postgres_name }}-0"

    - name: Run PostgreSQL
      kubernetes.core.k8s:
        apply: true
        template: postgres.yaml.j2

- name: Read the database's credentials
  ansible.builtin.include_role:
    name: webapp_common
    tasks_from: read_secret
  vars:
    secret_name: "{{ webapp_database_secret }}"
    secret_keys: "{{ webapp_database_keys.values() | list }}"

- name: Note the credentials' digest
  ansible.builtin.set_fact:
    webapp_database_digest: "{{ webapp_secret_digest }}"
