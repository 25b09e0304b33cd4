// Package host has the resources for facts about the host, and the choices made for it.
package host

// Namespace holds this package's resources.
const Namespace = "host"
