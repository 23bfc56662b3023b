# Runs job_script beside job_webapp's database, with job_claim at /backup. Nothing waits for it: the Job is a
# dependent, so its end starts the next run.
- name: Start the Job
  kubernetes.core.k8s:
    template: job.yaml.j2
