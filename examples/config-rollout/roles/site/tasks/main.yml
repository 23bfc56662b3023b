- name: Write the page
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: &metadata
        name: "{{ ansible_operator_meta.name }}"
        namespace: "{{ ansible_operator_meta.namespace }}"
      data:
        index.html: "<h1>{{ title | escape }}</h1>"
        comment: "{{ comment }}" # no pod uses this key, so changing it restarts nothing

# Kubernetes never updates a file mounted with subPath, and this role has no checksum annotation.
- name: Serve it
  kubernetes.core.k8s:
    definition:
      apiVersion: apps/v1
      kind: Deployment
      metadata: *metadata
      spec:
        selector:
          matchLabels: &labels
            site: "{{ ansible_operator_meta.name }}"
        template:
          metadata:
            labels: *labels
          spec:
            containers:
              - name: nginx
                image: nginx:stable-alpine
                volumeMounts:
                  - {name: page, mountPath: /usr/share/nginx/html/index.html, subPath: index.html}
            volumes:
              - name: page
                configMap:
                  name: "{{ ansible_operator_meta.name }}"
