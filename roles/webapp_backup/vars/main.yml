backup_object: "{{ _apps_example_com_webappbackup }}"
# The name of its Job, its Secret and its own claim.
backup_name: "{{ ansible_operator_meta.name }}-backup"

job_name: "{{ backup_name }}"
job_claim: "{{ claim or backup_name }}"
# With the uid, so that on a shared claim a later backup of the same name overwrites nothing.
job_file: "{{ ansible_operator_meta.name }}-{{ backup_object.metadata.uid }}.dump"
job_script: |
  until pg_isready; do sleep 2; done
  pg_dump --format=custom --file="$DUMP.partial"
  mv "$DUMP.partial" "$DUMP"
