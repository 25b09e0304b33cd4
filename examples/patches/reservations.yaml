# Reserve resources for the system and for Kubernetes' own daemons.
# systemReserved replaces Keelson's default as a whole, so name every resource.
machine:
  kubelet:
    extraConfig:
      systemReserved: {cpu: 250m, memory: 1Gi, ephemeral-storage: 2Gi, pid: 500}
      kubeReserved: {cpu: 250m, memory: 512Mi}
