apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-shop-postgres-0
