apiVersion: demo.example.com/v1
kind: Greeter
metadata:
  name: old
spec:
  greeting: hello
---
apiVersion: demo.example.com/v2
kind: Greeter
metadata:
  name: new
spec:
  greeting: hello
