# A loop over `count` ConfigMaps for each object. reference/by_hand.rs writes the same ones.
- name: Write the settings
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        name: "{{ ansible_operator_meta.name }}-{{ item }}"
        namespace: "{{ ansible_operator_meta.namespace }}"
      data:
        note: "note {{ note }}"
  loop: "{{ range(count) | list }}"
