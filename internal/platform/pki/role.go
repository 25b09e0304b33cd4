// Package pki creates and reads the certificates that secure the API on TCP.
package pki

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
)

// Role is what a caller may do. Each role includes those before it.
type Role int

// The roles.
const (
	NoRole Role = iota
	Reader
	Operator
	Admin
)

// A certificate's organization is this prefix followed by a role's name, as in Talos.
const rolePrefix = "os:"

func (r Role) String() string { return [...]string{"none", "reader", "operator", "admin"}[r] }

// ParseRole takes a name such as "reader" or "os:reader".
func ParseRole(name string) (Role, error) {
	for role := Reader; role <= Admin; role++ {
		if strings.TrimPrefix(name, rolePrefix) == role.String() {
			return role, nil
		}
	}

	return NoRole, fmt.Errorf("there is no role %q; use reader, operator or admin", name)
}

// RoleOf returns the highest role that a verified certificate names. A certificate without the
// client usage has no role, because TLS accepts one that lists no usage for any purpose.
func RoleOf(certificate *x509.Certificate) Role {
	if !slices.Contains(certificate.ExtKeyUsage, x509.ExtKeyUsageClientAuth) {
		return NoRole
	}

	role := Admin
	for role > NoRole && !slices.Contains(certificate.Subject.Organization, rolePrefix+role.String()) {
		role--
	}

	return role
}
