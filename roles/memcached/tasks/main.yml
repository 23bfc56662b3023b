- name: Run the cache
  kubernetes.core.k8s:
    apply: true
    template: deployment.yaml.j2

- name: Give each pod an address
  kubernetes.core.k8s:
    apply: true
    template: service.yaml.j2

- name: Tell clients where it is
  operator_sdk.util.k8s_status:
    api_version: cache.example.com/v1alpha1
    kind: Memcached
    name: "{{ ansible_operator_meta.name }}"
    namespace: "{{ ansible_operator_meta.namespace }}"
    status:
      address: "{{ ansible_operator_meta.name }}.{{ ansible_operator_meta.namespace }}.svc:{{ memcached_port }}"
