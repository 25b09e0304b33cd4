# Have the cluster sign the kubelet's serving certificate. Someone has to approve each request.
machine:
  kubelet:
    extraConfig:
      serverTLSBootstrap: true
