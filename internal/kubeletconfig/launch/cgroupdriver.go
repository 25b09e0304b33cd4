package launch

import "slices"

// AsksRuntimeForDriver reports whether the kubelet prefers the cgroup driver that the runtime gives through
// the CRI's RuntimeConfig call to its own setting. It is false for a kubelet of an unknown version.
func (l *Launch) AsksRuntimeForDriver() bool {
	const onByDefault = 31

	if on, set := l.Settings.FeatureGates["KubeletCgroupDriverFromCRI"]; set {
		return on
	}

	return MinorVersion(l.Spec.Version) >= onByDefault
}

// WithRuntimeDriver returns the launch with the cgroup driver that its kubelet really uses, given the runtime's
// answer to RuntimeConfig, which may be "". The result is for checks, and must not be run.
func (l *Launch) WithRuntimeDriver(answer string) *Launch {
	if answer == "" || answer == l.Settings.CgroupDriver || !l.AsksRuntimeForDriver() {
		return l
	}

	actual := *l
	actual.Spec.Args = append(slices.Clone(l.Spec.Args), "--cgroup-driver="+answer)
	actual.Settings = l.Settings.DeepCopy()
	actual.Settings.CgroupDriver = answer

	return &actual
}
