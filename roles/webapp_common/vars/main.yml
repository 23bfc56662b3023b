webapp_api: apps.example.com/v1alpha1
webapp_namespace: "{{ ansible_operator_meta.namespace }}"

# While a WebApp has this annotation, its pods are stopped. The value names the WebAppRestore.
webapp_hold_annotation: apps.example.com/stopped-for-restore

# The keys of a database Secret, by the variable in which PostgreSQL's clients expect each.
webapp_database_keys:
  PGHOST: host
  PGPORT: port
  PGDATABASE: database
  PGUSER: username
  PGPASSWORD: password

webapp_container_security:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}

# The official PostgreSQL and Redis images both use this user.
webapp_service_user: 999

# What tasks/find_job.yml found: Missing, Running, Complete or Failed.
webapp_job_ends: >-
  {{ webapp_jobs.resources[0].status.conditions | default([])
     | selectattr('status', 'eq', 'True') | map(attribute='type') | select('in', ['Complete', 'Failed']) | list }}
webapp_job_phase: "{{ (webapp_job_ends | first | default('Running')) if webapp_jobs.resources else 'Missing' }}"
