apiVersion: apps.example.com/v1alpha1
kind: WebAppRestore
metadata:
  name: undo-upgrade
spec:
  backup: before-upgrade
  webApp: shop
