apiVersion: apps.example.com/v1alpha1
kind: WebApp
metadata:
  name: shop
  annotations:
    apps.example.com/stopped-for-restore: undo
spec:
  image: example.com/shop
---
apiVersion: batch/v1
kind: Job
metadata:
  name: undo-restore
