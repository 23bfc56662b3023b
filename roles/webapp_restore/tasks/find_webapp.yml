- name: Find the WebApp
  kubernetes.core.k8s_info:
    api_version: "{{ webapp_api }}"
    kind: WebApp
    name: "{{ web_app }}"
    namespace: "{{ webapp_namespace }}"
  register: restore_webapps
