# The finalizer stops the Job and lets the application start again.
deleted:
  - Job default/undo-restore
includes:
  - kind: WebApp
    metadata: {name: shop, annotations: null}
