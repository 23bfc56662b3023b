# Reads and writes a Secret, so that the operator has to watch that kind.
- name: Look for the token
  kubernetes.core.k8s_info:
    kind: Secret
    name: "{{ ansible_operator_meta.name }}"
    namespace: "{{ ansible_operator_meta.namespace }}"

- name: Write the token
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: Secret
      metadata:
        name: "{{ ansible_operator_meta.name }}"
        namespace: "{{ ansible_operator_meta.namespace }}"
      stringData:
        token: "token {{ note }}"
