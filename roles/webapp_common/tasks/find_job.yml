- name: Look for the Job
  kubernetes.core.k8s_info:
    api_version: batch/v1
    kind: Job
    name: "{{ job_name }}"
    namespace: "{{ webapp_namespace }}"
  register: webapp_jobs
