# Remove unused images sooner, and any that has been unused for a week. This needs kubelet 1.30 or later.
machine:
  kubelet:
    extraConfig:
      imageGCHighThresholdPercent: 70
      imageGCLowThresholdPercent: 60
      imageMaximumGCAge: 168h
