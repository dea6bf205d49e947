package launcher

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMPIAndUCXAreKnownByTheirFiles(t *testing.T) {
	for file, known := range map[string]bool{
		"libmpi.so.40.30.4": true, "libmpich.so.12": true, "libmpi_gnu_123.so.12.0.0": true, "libmpi_abi.so.0": true,
		"libucp.so.0.0.0 (deleted)": true, "libuct-5c1d2a7e.so.0": true,
		"libmpir.so.23": false, "libmpfr.so.6": false, "libmpi.so.d/libc.so.6": false, "libcompiler.so": false,
	} {
		line := "7f00-7f10 r-xp 00000000 08:01 42    /opt/my libs/" + file + "\n"
		assert.Equal(t, known, mpiLibrary.MatchString(line), file)
	}
}

func TestJobsAreToldApartByTheirLaunchersVariables(t *testing.T) {
	identity := func(namespace, local string) string {
		t.Setenv("PMIX_NAMESPACE", namespace)
		t.Setenv("OMPI_COMM_WORLD_LOCAL_RANK", local)
		t.Setenv("OMPI_COMM_WORLD_LOCAL_SIZE", "2")
		job, err := Detect()
		assert.NoError(t, err)
		return job.identity()
	}
	assert.Equal(t, identity("7", "0"), identity("7", "1"))
	assert.NotEqual(t, identity("7", "0"), identity("8", "0"))
}
