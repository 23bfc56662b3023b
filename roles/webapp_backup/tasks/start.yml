- name: Find the WebApp
  kubernetes.core.k8s_info:
    api_version: "{{ webapp_api }}"
    kind: WebApp
    name: "{{ web_app }}"
    namespace: "{{ webapp_namespace }}"
  register: backup_webapps

- name: Check that it is installed
  ansible.builtin.assert:
    that: backup_webapps.resources[0].status.databaseSecret is defined
    fail_msg: The WebApp {{ web_app }} does not exist, or is not installed yet
    quiet: true

- name: Read its administrator's password
  ansible.builtin.include_role:
    name: webapp_common
    tasks_from: read_secret
  vars:
    secret_name: "{{ backup_webapps.resources[0].status.adminPasswordSecret }}"
    secret_keys: [password]

- name: Save its spec and that password
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: Secret
      metadata:
        name: "{{ backup_name }}"
        namespace: "{{ webapp_namespace }}"
      data:
        password: "{{ webapp_secret.resources[0].data.password }}"
        spec.json: "{{ backup_webapps.resources[0].spec | to_json | b64encode }}"
  no_log: true

- name: Claim a volume
  kubernetes.core.k8s:
    template: claim.yaml.j2
  when: not claim

- name: Dump its database
  ansible.builtin.include_role:
    name: webapp_common
    tasks_from: start_job
  vars:
    job_webapp: "{{ backup_webapps.resources[0] }}"
