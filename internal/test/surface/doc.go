// Package surface has the tests that hold Keelson to what docs/stability.md promises.
package surface
