// Package k8s has the resources for the pipeline from the machine config to the kubelet.
package k8s

// Namespace holds this package's resources.
const Namespace = "k8s"
