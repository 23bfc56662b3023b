# `web_app` has no default.
claim: ""
delete_dump: false
storage_size: 8Gi
storage_class: ""
