# Give Guaranteed pods whole CPUs of their own. Drain the node first: pods that are already running keep sharing CPUs.
machine:
  kubelet:
    extraConfig:
      cpuManagerPolicy: static
      reservedSystemCPUs: "0"
