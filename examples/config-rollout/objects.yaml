apiVersion: demo.example.com/v1
kind: Site
metadata:
  name: home
spec:
  title: Welcome
