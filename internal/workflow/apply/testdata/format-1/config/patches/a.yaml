machine:
  kubelet:
    skipNodeRegistration: true
    extraConfig: {maxPods: 2}