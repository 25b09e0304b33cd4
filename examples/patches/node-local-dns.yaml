# Point pods at a DNS cache on the node. Without the directive, the address would be appended.
machine:
  kubelet:
    clusterDNS:
      - $patch: replace
      - 169.254.20.10
