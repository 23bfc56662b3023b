objects:
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    name: sessions
    namespace: default
    labels:
      app.kubernetes.io/name: memcached
      app.kubernetes.io/instance: sessions
    ownerReferences:
    - apiVersion: cache.example.com/v1alpha1
      kind: Memcached
      name: sessions
      uid: 00000000-0000-4000-8000-15c8d7699b13
  spec:
    replicas: 2
    selector:
      matchLabels:
        app.kubernetes.io/name: memcached
        app.kubernetes.io/instance: sessions
    template:
      metadata:
        labels:
          app.kubernetes.io/name: memcached
          app.kubernetes.io/instance: sessions
      spec:
        automountServiceAccountToken: false
        containers:
        - name: memcached
          image: memcached:1.6-alpine
          args:
          - --memory-limit=64
          ports:
          - name: memcached
            containerPort: 11211
          readinessProbe:
            tcpSocket:
              port: memcached
          resources:
            requests:
              memory: 64Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 11211
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
              - ALL
            seccompProfile:
              type: RuntimeDefault
- apiVersion: v1
  kind: Service
  metadata:
    name: sessions
    namespace: default
    labels:
      app.kubernetes.io/name: memcached
      app.kubernetes.io/instance: sessions
    ownerReferences:
    - apiVersion: cache.example.com/v1alpha1
      kind: Memcached
      name: sessions
      uid: 00000000-0000-4000-8000-15c8d7699b13
  spec:
    clusterIP: None
    selector:
      app.kubernetes.io/name: memcached
      app.kubernetes.io/instance: sessions
    ports:
    - name: memcached
      port: 11211
status:
  address: sessions.default.svc:11211
