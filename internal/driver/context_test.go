package driver

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/backend/opencl"
)

// No exported name ties the two together, so the compiler would not notice if they parted.
func TestOpenCLIsToldOfForeignWork(t *testing.T) {
	d, err := opencl.Load()
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	c, err := Open(d, d.Devices()[0], nil)
	require.NoError(t, err)
	q, err := c.NewQueue(0)
	require.NoError(t, err)
	assert.Implements(t, (*workNoter)(nil), q.inner)
	assert.NoError(t, errors.Join(q.Close(), c.Close()))
}
