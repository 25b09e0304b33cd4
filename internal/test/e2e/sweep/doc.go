// Package sweep tests the promise that a harmful change is refused or rolled back, and a harmless one
// is kept. It uses Keelson only through the keelson command, and imports none of its packages.
//
// The tests that start hosts need the build tag sweep. docs/sandbox.md describes them.
package sweep
