package config

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestMain keeps the settings of whoever runs the tests, and of any launcher that started them, out of the results.
func TestMain(m *testing.M) {
	for _, assignment := range os.Environ() {
		name, _, _ := strings.Cut(assignment, "=")
		for _, prefix := range []string{variablePrefix, "OMPI_", "MV2_", "MPI_", "PMI", "SLURM_", "FLUX_", "PALS_", "TORCH"} {
			if strings.HasPrefix(name, prefix) && os.Unsetenv(name) != nil {
				os.Exit(1)
			}
		}
	}
	os.Exit(m.Run())
}

func mustParse(t *testing.T, text string) Config {
	t.Helper()
	cfg, err := Parse([]byte(text))
	require.NoError(t, err, text)
	return cfg
}

// setVariables sets each NAME=VALUE of a list separated by spaces.
func setVariables(t *testing.T, assignments string) {
	t.Helper()
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		t.Setenv(name, value)
	}
}
