# Take the node's address from one network, but never its floating address. "!" needs the quotes.
machine:
  kubelet:
    nodeIP:
      validSubnets: [192.0.2.0/24, "!192.0.2.5"]
