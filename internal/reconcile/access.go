package reconcile

import "github.com/cosi-project/runtime/pkg/controller"

// Runtime reads and writes with no regard to revisions, for resources that do not come from the config.
func (s *Step) Runtime() controller.ReaderWriter { return s.runtime }
