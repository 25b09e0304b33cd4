# Give Guaranteed pods whole CPUs of their own. Drain the node first: the pods that run keep sharing.
machine:
  kubelet:
    extraConfig:
      cpuManagerPolicy: static
      reservedSystemCPUs: "0"
