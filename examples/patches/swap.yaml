# Let Burstable pods swap. This needs cgroup v2, and kubelet 1.30 or later.
machine:
  kubelet:
    extraConfig:
      memorySwap: {swapBehavior: LimitedSwap}
