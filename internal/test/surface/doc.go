// Package surface has the tests that enforce the compatibility promises of docs/stability.md.
package surface
