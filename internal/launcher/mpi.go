package launcher

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// The names under which each MPI installs its library.
var (
	standardLibraries = []string{"libmpi_abi.so.1", "libmpi_abi.so.0"}
	openMPILibraries  = []string{"libmpi.so.40"}
	mpichLibraries    = []string{"libmpi.so.12", "libmpich.so.12"}
	crayLibraries     = slices.Concat([]string{"libmpi_cray.so.12", "libmpi_gnu.so.12", "libmpi_intel.so.12"},
		mpichLibraries)
	// A site's module puts its own libmpi.so first on the loader's path, so that is the best guess.
	anyLibraries = slices.Concat([]string{"libmpi.so"}, openMPILibraries, crayLibraries)
)

// Launch is what a launcher says of the whole of an MPI job.
type Launch struct {
	Launcher string // as a message would name it
	// The job has from Least to Most ranks. Most is 0 if the launcher does not say.
	Least, Most int
	// Libraries are the paths and names under which the launcher's MPI may be found, the likeliest first.
	Libraries []string
}

// DetectLaunch gives a job of one rank if nothing has launched the process.
func DetectLaunch() (Launch, error) {
	job, err := Detect()
	switch name := firstSet(mpiVariables...); {
	case errors.Is(err, ErrNone) && name != "":
		size := hint("PMI_SIZE")
		return Launch{
			Launcher: "the launcher that set " + name, Least: max(size, hint(name)+1), Most: size,
			Libraries: slices.Concat(anyLibraries, standardLibraries),
		}, nil
	case errors.Is(err, ErrNone) || err == nil && job.launcher.isBatchScript():
		return Launch{Least: 1, Most: 1}, nil
	case err != nil:
		return Launch{}, err
	}
	size, err := number(0, job.launcher.size...)
	if err != nil {
		return Launch{}, err
	}
	l := Launch{Launcher: job.Launcher, Least: size, Most: size, Libraries: job.libraries()}
	if size == 0 {
		l.Least = max(job.Rank+1, job.LocalRanks())
	}
	if job.launcher.withoutMPI && l.Most != 1 {
		return Launch{}, fmt.Errorf("%s cannot start an MPI job; use mpirun or srun", job.Launcher)
	}
	return l, nil
}

// libraries looks beside the launcher's own program first, since a machine may have several MPIs of one name.
func (j Job) libraries() (found []string) {
	if j.launcher.libraries == nil {
		return slices.Concat(anyLibraries, standardLibraries)
	}
	names := slices.Concat(j.launcher.libraries, standardLibraries)
	program, err := os.Readlink("/proc/" + launcherProcess(j.Variable) + "/exe")
	if err != nil {
		return names
	}
	for _, name := range names {
		for _, folder := range []string{"../lib", "../lib64"} {
			path := filepath.Join(filepath.Dir(program), folder, name)
			if _, err := os.Stat(path); err == nil {
				found = append(found, path)
			}
		}
	}
	return append(found, names...)
}

// LoadedLibraries lists the files of MPIs and of UCX that the process has loaded.
func LoadedLibraries() (paths []string) {
	mappings, _ := os.ReadFile("/proc/self/maps") // other systems have no GPU backend
	for _, match := range mpiLibrary.FindAllSubmatch(mappings, -1) {
		paths = append(paths, string(match[1]))
	}
	return slices.Compact(paths)
}
