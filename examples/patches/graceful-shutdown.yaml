# Give pods two minutes when the host shuts down. `keelson doctor` checks that logind allows it.
machine:
  kubelet:
    extraConfig:
      shutdownGracePeriod: 2m
      shutdownGracePeriodCriticalPods: 20s
