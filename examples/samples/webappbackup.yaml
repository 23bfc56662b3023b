apiVersion: apps.example.com/v1alpha1
kind: WebAppBackup
metadata:
  name: before-upgrade
spec:
  webApp: shop
