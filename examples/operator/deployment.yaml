apiVersion: v1
kind: Namespace
metadata:
  name: example-operator
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: example-operator
spec:
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: example-operator
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: example-operator
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: example-operator
          imagePullPolicy: IfNotPresent
          args:
            - --leader-elect
            - --leader-election-id=example-operator
          env:
            - {name: ANSIBLE_GATHERING, value: explicit}
          ports:
            - {name: probes, containerPort: 6789}
            - {name: metrics, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
