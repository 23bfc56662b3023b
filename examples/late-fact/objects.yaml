apiVersion: demo.example.com/v1
kind: Worker
metadata:
  name: custom
spec:
  workerImage: example.com/mine:2
---
apiVersion: demo.example.com/v1
kind: Worker
metadata:
  name: stock
spec: {}
