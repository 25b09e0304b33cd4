# One node address of each family, in the order of the service subnets, which have to be the cluster's.
cluster:
  network:
    podSubnets: [10.244.0.0/16, "fd00:244::/56"]
    serviceSubnets: [10.96.0.0/12, "fd00:96::/112"]
