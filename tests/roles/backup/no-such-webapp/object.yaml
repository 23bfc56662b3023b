apiVersion: apps.example.com/v1alpha1
kind: WebAppBackup
metadata:
  name: nightly
spec:
  webApp: shop
