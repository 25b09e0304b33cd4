# kubectl apply -f nodepatch.yaml && keelson cluster status --wait
apiVersion: keelson.dev/v1alpha1
kind: NodePatch
metadata:
  name: more-pods
spec:
  nodeSelector:
    matchLabels: {pool: a}
  maxUnavailable: 5
  patch: |
    machine:
      kubelet:
        extraConfig: {maxPods: 200}
