# Run static pods with no cluster at all.
machine:
  kubelet:
    skipNodeRegistration: true
