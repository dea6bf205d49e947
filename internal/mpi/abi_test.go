//go:build cgo && unix

package mpi

import (
	_ "embed"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gpuyard/gpuyard/internal/testkit/mpitest"
)

//go:embed calls.h
var declarations string

// agreesWithHeader has a C compiler check our functions' types, and some claims, against an MPI's header.
func agreesWithHeader(t *testing.T, m mpitest.MPI, a *abi, handles ...string) {
	size := "sizeof(void *)"
	if a.intHandles {
		size = "sizeof(int)"
	}
	claims := append(handles,
		"sizeof(MPI_Status) <= STATUS_BYTES", "MPI_MAX_ERROR_STRING <= TEXT_BYTES", "MPI_SUCCESS == 0",
		"MPI_MAX_LIBRARY_VERSION_STRING <= TEXT_BYTES",
		fmt.Sprint("__builtin_offsetof(MPI_Status, MPI_SOURCE) == sizeof(int) * ", a.sourceField),
		fmt.Sprint("MPI_ANY_SOURCE == ", a.anySource), fmt.Sprint("MPI_TAG_UB == ", a.tagBound))
	for i, name := range threadLevelNames {
		claims = append(claims, fmt.Sprint(name, " == ", a.threadLevels[i]))
	}
	source := "#include <stdint.h>\n#include <" + m.Header + ">\ntypedef MPI_Status mpi_status;\n"
	for _, kind := range []string{"Comm", "Datatype", "Errhandler", "Request"} {
		source += fmt.Sprintf("typedef MPI_%s mpi_%s;\n", kind, strings.ToLower(kind))
		claims = append(claims, fmt.Sprintf("sizeof(MPI_%s) == %s", kind, size))
	}
	// C refuses a second declaration of another type, and a static variable whose value is not known.
	source += declarations + "#define AGAIN(name, parameters, arguments) __typeof__(MPI_##name) ours_##name; " +
		"int ours_##name parameters;\nMPI_CALLS(AGAIN)\n"
	for i, claim := range claims {
		source += fmt.Sprintf("static const int claim%d = 1 / (%s);\n", i, claim)
	}
	compiler := exec.Command(m.Compiler[0], slices.Concat(m.Compiler[1:],
		[]string{"-fsyntax-only", "-xc", "/dev/stdin"})...)
	compiler.Stdin = strings.NewReader(source)
	output, err := compiler.CombinedOutput()
	require.NoError(t, err, "%s", output)

	compiler = exec.Command(compiler.Path, compiler.Args[1:]...)
	compiler.Stdin = strings.NewReader(source + "static const int wrong = 1 / (MPI_ANY_SOURCE == 7);\n")
	assert.Error(t, compiler.Run(), "a claim that is false")
}

func (a *abi) numberedHandles() (claims []string) {
	for name, h := range map[string]handle{
		"MPI_COMM_WORLD": a.world, "MPI_COMM_SELF": a.self, "MPI_BYTE": a.bytes, "MPI_ERRORS_RETURN": a.errorsReturn,
	} {
		claims = append(claims, fmt.Sprintf("(intptr_t)%s == %d", name, h))
	}
	return claims
}

func TestTheDeclarationsAreThoseOfEachHeader(t *testing.T) {
	t.Run("Open MPI", func(t *testing.T) {
		a := openMPI
		macros := map[*handle]string{
			&a.world: "MPI_COMM_WORLD", &a.self: "MPI_COMM_SELF", &a.bytes: "MPI_BYTE",
			&a.errorsReturn: "MPI_ERRORS_RETURN",
		}
		var claims []string
		for variable, h := range a.variables() {
			claims = append(claims, fmt.Sprintf("(void *)%s == (void *)&%s", macros[h], variable))
		}
		agreesWithHeader(t, mpitest.OpenMPI(t), &a, claims...)
	})
	t.Run("MPICH", func(t *testing.T) { agreesWithHeader(t, mpitest.MPICH(t), &mpich, mpich.numberedHandles()...) })
	t.Run("standard ABI", func(t *testing.T) {
		agreesWithHeader(t, mpitest.StandardABI(t), &standard,
			append(standard.numberedHandles(), "MPI_ABI_VERSION == 1")...)
	})
}

func TestALibraryThatIsNoMPIIsAnErrorThatNamesTheKey(t *testing.T) {
	for _, library := range []string{"libabsent.so", "libm.so.6"} {
		_, err := Open(library)
		assert.ErrorContains(t, err, "mpi.library")
		assert.ErrorContains(t, err, library)
	}
	assert.Zero(t, RunningRanks())
}
