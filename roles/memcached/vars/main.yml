memcached_port: 11211
memcached_labels:
  app.kubernetes.io/name: memcached
  app.kubernetes.io/instance: "{{ ansible_operator_meta.name }}"
