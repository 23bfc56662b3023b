# `web_app` has no default.
claim: ""
storage_size: 8Gi
storage_class: ""
