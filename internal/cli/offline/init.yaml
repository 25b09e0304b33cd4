# A Keelson machine config. On a node it is /etc/keelson/config.yaml, and the files in
# /etc/keelson/patches/ apply on top of it. It will contain a token, so set its mode to 0600.
version: v1alpha1
machine:
  kubelet:
    # Without an image, the kubelet on PATH is used.
    # image: ghcr.io/siderolabs/kubelet:v1.34.3

    # Runs static pods only, and needs no cluster section.
    # skipNodeRegistration: true

    # On a host with several networks, choose the one for the node's address.
    # nodeIP:
    #   validSubnets: [192.0.2.0/24]

    # Any field of the KubeletConfiguration.
    extraConfig:
      maxPods: 110
  # nodeLabels:
  #   example.com/rack: a
cluster:
  controlPlane:
    # Such as https://192.0.2.1:6443
    endpoint: ""
  ca:
    # On a control plane node: base64 -w0 /etc/kubernetes/pki/ca.crt
    crt: ""
  # On a control plane node: kubeadm token create
  token: ""
  # These must match the cluster's subnets.
  network:
    podSubnets: [10.244.0.0/16]
    serviceSubnets: [10.96.0.0/12]
