# A pod that the kubelet runs by itself. As a document of its own, a later patch can replace it by name.
apiVersion: v1alpha1
kind: KubeStaticPodConfig
name: web
pod:
  spec:
    containers:
      - name: nginx
        image: nginx:1.29
