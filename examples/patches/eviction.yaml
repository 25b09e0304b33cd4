# Evict pods before the host runs out. A signal that evictionHard leaves out is switched off,
# so all are listed.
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
