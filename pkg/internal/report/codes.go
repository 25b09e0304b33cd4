package report

// The codes of findings. Users' scripts match on them, so none is ever renamed.
// docs/kubelet.md explains each.
const (
	UnknownKey         = "unknown-key"
	WrongType          = "wrong-type"
	BadFlagName        = "bad-flag-name"
	DuplicateFlag      = "duplicate-flag"
	Protected          = "protected"
	Removed            = "removed"
	TooNew             = "too-new"
	BadValue           = "bad-value"
	OutOfRange         = "out-of-range"
	BadChoice          = "bad-choice"
	Conflict           = "conflict"
	MissingSetting     = "missing-setting"
	NeedsGate          = "needs-gate"
	UnknownGate        = "unknown-gate"
	LockedGate         = "locked-gate"
	BadLabel           = "bad-label"
	RestrictedLabel    = "restricted-label"
	BadTaint           = "bad-taint"
	MemorySum          = "reserved-memory-sum"
	Shadowed           = "shadowed"
	Ignored            = "ignored"
	PartialEviction    = "partial-eviction"
	InsecureCipher     = "insecure-cipher"
	DriverMismatch     = "cgroup-driver-mismatch"
	SingleNodeIP       = "single-node-ip"
	Unverified         = "unverified"
	UnsupportedVersion = "unsupported-version"
)
