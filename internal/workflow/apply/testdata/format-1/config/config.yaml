machine:
  kubelet:
    skipNodeRegistration: true
    extraConfig: {maxPods: 100}