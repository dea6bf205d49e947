package devmgr_test

import (
	"testing"

	"github.com/gpuyard/gpuyard/internal/testkit/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }
