// Package doctor holds the end-to-end tests of the host checks. They need the build tag e2e.
package doctor
