# Evict pods before the host runs out of resources. All signals are listed, because
# the kubelet disables any that evictionHard leaves out.
machine:
  kubelet:
    extraConfig:
      evictionHard:
        memory.available: 500Mi
        nodefs.available: 10%
        nodefs.inodesFree: 5%
        imagefs.available: 15%
        imagefs.inodesFree: 5%
      evictionSoft: {memory.available: 1Gi}
      evictionSoftGracePeriod: {memory.available: 2m}
