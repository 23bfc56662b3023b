apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: greeters.demo.example.com
spec:
  group: demo.example.com
  scope: Namespaced
  names: {kind: Greeter, plural: greeters}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                greeting: {type: string, default: hello}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - name: v2
      served: true
      storage: false
      subresources: {status: {}}
      schema: *schema
