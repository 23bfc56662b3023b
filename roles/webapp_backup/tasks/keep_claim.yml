# The operator makes the backup the owner of the claim that it creates, so outliving it takes a second write.
- name: Look for the claim
  kubernetes.core.k8s_info:
    kind: PersistentVolumeClaim
    name: "{{ backup_name }}"
    namespace: "{{ webapp_namespace }}"
  register: backup_claims

- name: Give up owning it
  kubernetes.core.k8s:
    state: patched
    merge_type: merge
    kind: PersistentVolumeClaim
    name: "{{ backup_name }}"
    namespace: "{{ webapp_namespace }}"
    definition:
      metadata:
        ownerReferences: "{{ other_owners }}"
  vars:
    owners: "{{ backup_claims.resources[0].metadata.ownerReferences | default([]) }}"
    other_owners: "{{ owners | rejectattr('uid', 'eq', backup_object.metadata.uid) | list }}"
  when: owners != other_owners
