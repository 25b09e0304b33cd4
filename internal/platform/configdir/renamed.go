package configdir

// Until is the old name of Diff.
func (f Files) Until(other Files) Edits { return f.Diff(other) }

// Touch is the old name of Affects.
func (edits Edits) Touch(name string) bool { return edits.Affects(name) }

// Short is the old name of BaseNames.
func Short(names []string) string { return BaseNames(names) }
