# The status remembers which kind was made, so that no run asks about Routes on a cluster that has none.
- name: Remove the previous Ingress or Route
  kubernetes.core.k8s:
    state: absent
    api_version: "{{ webapp_ingress_apis[previous] }}"
    kind: "{{ previous }}"
    name: "{{ webapp_name }}"
    namespace: "{{ webapp_namespace }}"
  vars:
    previous: "{{ webapp_object.status.ingressType | default('None') }}"
  when: previous in webapp_ingress_apis and previous != ingress_type

# Before the new one is made: a crash in between then leaves nothing that the status does not know of.
- name: Publish the status
  ansible.builtin.include_tasks: status.yml
  tags: [status]

- name: Read the Route's certificate
  ansible.builtin.include_role:
    name: webapp_common
    tasks_from: read_secret
  vars:
    secret_name: "{{ tls_secret }}"
    secret_keys: [tls.crt, tls.key]
  when: ingress_type == 'Route' and tls_secret != ''

- name: Let traffic in
  kubernetes.core.k8s:
    apply: true
    template: "{{ ingress_type | lower }}.yaml.j2"
  when: ingress_type in webapp_ingress_apis
  no_log: "{{ ingress_type == 'Route' }}" # a Route holds its private key
