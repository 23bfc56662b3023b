# Creates the Secret secret_name from secret_data once, and never changes its data. It is deleted with the WebApp
# only if secret_owned is true.
- name: Look for the Secret {{ secret_name }}
  kubernetes.core.k8s_info:
    kind: Secret
    name: "{{ secret_name }}"
    namespace: "{{ webapp_namespace }}"
  register: webapp_existing
  no_log: true

- name: Generate the Secret
  when: not webapp_existing.resources
  block:
    - name: Refuse to replace the password of existing data
      ansible.builtin.fail:
        msg: >-
          The Secret {{ secret_name }} is missing, and a new password would not open the database on the claim
          {{ secret_unlocks_claim }}. Put the Secret back, or delete the claim.
      when:
        - secret_unlocks_claim is defined
        - query('kubernetes.core.k8s', kind='PersistentVolumeClaim', namespace=webapp_namespace,
                resource_name=secret_unlocks_claim) | length > 0

    # Not applied, because `apply` would copy the password into an annotation.
    - name: Create the Secret {{ secret_name }}
      kubernetes.core.k8s:
        definition:
          apiVersion: v1
          kind: Secret
          metadata:
            name: "{{ secret_name }}"
            namespace: "{{ webapp_namespace }}"
            labels: "{{ webapp_labels }}"
          stringData: "{{ secret_data }}"
      register: webapp_created
      no_log: true

# The operator makes the WebApp the owner of whatever a run creates, so outliving it takes a second write.
- name: Set the owner of the Secret {{ secret_name }}
  kubernetes.core.k8s:
    state: patched
    merge_type: merge
    kind: Secret
    name: "{{ secret_name }}"
    namespace: "{{ webapp_namespace }}"
    definition:
      metadata:
        ownerReferences: "{{ other_owners + ([owner] if secret_owned else []) }}"
  vars:
    secret: "{{ webapp_existing.resources[0] if webapp_existing.resources else webapp_created.result }}"
    owners: "{{ secret.metadata.ownerReferences | default([]) }}"
    other_owners: "{{ owners | rejectattr('uid', 'eq', owner.uid) | list }}"
    owner:
      apiVersion: "{{ webapp_api }}"
      kind: WebApp
      name: "{{ webapp_name }}"
      uid: "{{ webapp_object.metadata.uid }}"
  when: (owners != other_owners) != secret_owned
  no_log: true
