package mpi

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/gpuyard/gpuyard/internal/dl"
)

// handle is any of MPI's handles, in any ABI.
type handle int

// abi has the constants in which MPIs differ.
type abi struct {
	intHandles                       bool
	world, self, bytes, errorsReturn handle
	anySource, tagBound              int
	sourceField                      int // which int of a status is MPI_SOURCE
	threadLevels                     [len(threadLevelNames)]int
}

var threadLevelNames = [...]string{
	"MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", "MPI_THREAD_MULTIPLE",
}

const threadMultiple = len(threadLevelNames) - 1

var (
	// Open MPI's handles are the addresses of its variables.
	openMPI = abi{anySource: -1, tagBound: 0, threadLevels: [...]int{0, 1, 2, 3}}
	mpich   = abi{
		intHandles: true, world: 0x44000000, self: 0x44000001, bytes: 0x4c00010d, errorsReturn: 0x54000001,
		anySource: -2, sourceField: 2, tagBound: 0x64400001, threadLevels: [...]int{0, 1, 2, 3},
	}
	standard = abi{
		world: 0x101, self: 0x102, bytes: 0x247, errorsReturn: 0x143, anySource: -1, tagBound: 501,
		threadLevels: [...]int{0, 1024, 2048, 4096},
	}
)

// mpichFamily finds the members of MPICH's ABI by their versions. Cray's calls itself MPICH.
var mpichFamily = regexp.MustCompile(`MPICH|MVAPICH|Intel\(R\) MPI|ParaStation`)

// abiOf asks a library that has been bound, and need not have been started.
func abiOf(library *dl.Library) (*abi, error) {
	if function, err := library.Symbol("MPI_Abi_get_version"); err == nil && abiVersion(function) == 1 {
		return &standard, nil
	}
	if _, err := library.Symbol(openMPIWorld); err == nil {
		a := openMPI
		for name, h := range a.variables() {
			address, err := library.Symbol(name)
			if err != nil {
				return nil, err
			}
			*h = handle(uintptr(address))
		}
		return &a, nil
	}
	version := libraryVersion()
	if mpichFamily.MatchString(version) {
		return &mpich, nil
	}
	version, _, _ = strings.Cut(version, "\n")
	return nil, fmt.Errorf("%s is %.80q, which has neither Open MPI's ABI, MPICH's nor the standard one",
		library.Path(), version)
}

const openMPIWorld = "ompi_mpi_comm_world"

// variables names Open MPI's variable for each handle.
func (a *abi) variables() map[string]*handle {
	return map[string]*handle{
		openMPIWorld: &a.world, "ompi_mpi_comm_self": &a.self, "ompi_mpi_byte": &a.bytes,
		"ompi_mpi_errors_return": &a.errorsReturn,
	}
}
