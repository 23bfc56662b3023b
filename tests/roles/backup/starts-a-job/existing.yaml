apiVersion: apps.example.com/v1alpha1
kind: WebApp
metadata:
  name: shop
spec:
  image: example.com/shop
status:
  adminPasswordSecret: shop-admin
  databaseSecret: shop-database
---
apiVersion: v1
kind: Secret
metadata:
  name: shop-admin
stringData: {password: example}
