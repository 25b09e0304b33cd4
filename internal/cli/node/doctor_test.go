package node

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDoctorDoesNotCutTheAgentsError(t *testing.T) {
	assert.Equal(t, "keelsond is not running", summary(fmt.Errorf("%w: nothing listens; start it", errNotRunning)))
	assert.Contains(t, summary(errors.New("no permission to use /run/a;b.sock; run this as root")), "/run/a;b.sock; run this as root")
}
