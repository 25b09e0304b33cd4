// Package runtime has the resources for the state of the agent's services and controllers.
package runtime

// Namespace holds this package's resources.
const Namespace = "runtime"
