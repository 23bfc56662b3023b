apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: webapprestores.apps.example.com
spec:
  group: apps.example.com
  scope: Namespaced
  names: {kind: WebAppRestore, plural: webapprestores}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Backup, type: string, jsonPath: .spec.backup}
        - {name: WebApp, type: string, jsonPath: .spec.webApp}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A request to load a WebAppBackup into a WebApp, once.
          type: object
          required: [spec]
          properties:
            metadata:
              type: object
              properties:
                # The names of its dependents are made from this, and must be valid too.
                name: {type: string, maxLength: 40, pattern: "^[a-z][-a-z0-9]*$"}
            spec:
              type: object
              required: [backup, webApp]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: a restore cannot be changed; create another}
              properties:
                backup: {type: string, minLength: 1, description: A complete WebAppBackup.}
                webApp: {type: string, minLength: 1, description: The WebApp whose database is overwritten.}
                timeoutSeconds: {type: integer, minimum: 1, description: How long the Job may take.}
            status:
              type: object
              properties:
                phase: {type: string, enum: [Running, Complete, Failed]}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime: {type: string}
                      observedGeneration: {type: integer}
                      ansibleResult: {type: object, x-kubernetes-preserve-unknown-fields: true}
