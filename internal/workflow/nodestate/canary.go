package nodestate

// CanaryPrefix starts the ID of the short-lived static pod that tests whether the node can run a new pod.
const CanaryPrefix = "kube-system/keelson-canary-"
