# `backup` and `web_app` have no default.

# The finalizer in watches.yaml sets this.
restore_deleted: false
