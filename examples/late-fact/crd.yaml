apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workers.demo.example.com
spec:
  group: demo.example.com
  scope: Namespaced
  names: {kind: Worker, plural: workers}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                workerImage: {type: string}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
