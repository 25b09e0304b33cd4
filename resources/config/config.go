// Package config has the resources for the machine config and its history.
package config

// Namespace holds this package's resources.
const Namespace = "config"

// RevisionAnnotation is set on every resource that derives from the machine config, to the
// number of the revision it came from. Join such resources only when they agree on it.
const RevisionAnnotation = "keelson.dev/revision"
