apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.demo.example.com
spec:
  group: demo.example.com
  scope: Namespaced
  names: {kind: Site, plural: sites}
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
                title: {type: string, default: Welcome}
                comment: {type: string, default: ""}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
