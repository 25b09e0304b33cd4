# A pod that the kubelet runs by itself. It is a separate document, so a later patch can replace it by name.
apiVersion: v1alpha1
kind: KubeStaticPodConfig
name: web
pod:
  spec:
    containers:
      - name: nginx
        image: nginx:1.29
