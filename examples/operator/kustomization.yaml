apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: example-operator
resources:
  - crds/memcached.yaml
  - crds/webapp.yaml
  - crds/webappbackup.yaml
  - crds/webapprestore.yaml
  - rbac.yaml
  - deployment.yaml
images:
  - name: example-operator
    newName: example-operator # where you pushed the image that Dockerfile builds
    newTag: latest
