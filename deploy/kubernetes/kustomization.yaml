# Replica N runs shard-N.toml. To add a shard, add its file below and raise the count.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - statefulset.yaml
  - service.yaml
  - podmonitor.yaml

configMapGenerator:
  - name: streamdet
    files:
      - shard-0.toml
      - shard-1.toml

replicas:
  - name: streamdet
    count: 2

images:
  - name: streamdet
    newName: registry.example.com/streamdet
    newTag: 0.1.0
