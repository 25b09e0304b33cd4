// Package keelsonv1 is the Go code for Keelson's gRPC API, generated from the protos beside it.
// Most programs use it through pkg/client. Within v1, calls and fields are only ever added.
package keelsonv1
