# Three dependents for each object. reference/by_hand.rs writes the same three.
- name: Write the note
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: &metadata
        name: "{{ ansible_operator_meta.name }}"
        namespace: "{{ ansible_operator_meta.namespace }}"
      data:
        note: "note {{ note }}"

- name: Write the Deployment
  kubernetes.core.k8s:
    definition:
      apiVersion: apps/v1
      kind: Deployment
      metadata: *metadata
      spec:
        replicas: 0
        selector:
          matchLabels: &labels
            app: "{{ ansible_operator_meta.name }}"
        template:
          metadata:
            labels: *labels
          spec:
            containers:
              - name: cache
                image: memcached:1.6

- name: Write the Service
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: Service
      metadata: *metadata
      spec:
        clusterIP: None
        selector: *labels
        ports:
          - port: 11211
