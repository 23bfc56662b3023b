apiVersion: apps.example.com/v1alpha1
kind: WebAppRestore
metadata:
  name: undo
  deletionTimestamp: "2000-01-01T00:00:00Z"
spec:
  backup: nightly
  webApp: shop
