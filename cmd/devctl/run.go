package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// preloadedLibrary is built from the folder preload.
const preloadedLibrary = "libgpuyard-run.so"

// As shells report a program that cannot be started.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

// startError is a failure to start the program of devctl run.
type startError struct{ error }

func (e startError) status() int {
	if errors.Is(e.error, exec.ErrNotFound) || errors.Is(e.error, fs.ErrNotExist) {
		return exitNotFound
	}
	return exitCannotRun
}

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARGUMENT...]",
		Short: "Run an unedited CUDA program with quicker allocations, and record its timeline",
		Long: `Run starts a CUDA program with a library that keeps the device and pinned memory that the program frees,
and serves its later allocations from that. The program needs no change, and can see next to none.

The program takes devctl's place, so its input, output, signals and exit status are its own. If it used CUDA, it ends
with one line on standard error that says what was served. The status is 127 if there is no such program, and 126 if it
cannot be started.`,
		Example: `  devctl run -- ./solver --steps 1000
  devctl run --timeline run.json -- ./solver && devctl timeline run.json
  mpirun -n 4 devctl run -- ./solver`,
		Args: arguments("PROGRAM", "[ARGUMENT...]"),
	}
	cmd.Flags().SetInterspersed(false) // the flags after the program are the program's
	timeline := cmd.Flags().String("timeline", "", "record kernels and copies in `FILE` (default timeline.file)")
	zero := cmd.Flags().Bool("zero", false, "clear memory before it is used again, for a program that counts on zeros")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if errCannotPreload != nil {
			return errCannotPreload
		}
		cfg, err := loadJobConfig(cmd)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("timeline") {
			if lacksItsFile(*timeline) {
				return fmt.Errorf("--timeline needs a file to write, such as run.json, and got %q", *timeline)
			}
			cfg.Timeline.File = *timeline
		}
		library, err := findPreloadedLibrary()
		if err != nil {
			return err
		}
		// A shell runs a program from the working directory, if the PATH says so.
		path, err := exec.LookPath(args[0])
		if err != nil && !errors.Is(err, exec.ErrDot) {
			return startError{fmt.Errorf("cannot run %s: %w", args[0], errors.Unwrap(err))}
		}
		settings, err := librarySettings(cfg, *zero)
		if err != nil {
			return err
		}
		err = becomeProgram(path, args, programEnvironment(library, settings))
		return startError{fmt.Errorf("cannot run %s: %w", args[0], err)}
	}
	return cmd
}

// lacksItsFile tells whether --timeline has taken the word after a forgotten name, which may be a program that the
// timeline would replace. A timeline can look like a program on a file system where every file may be run.
func lacksItsFile(name string) bool {
	info, err := os.Stat(name)
	isProgram := err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 && filepath.Ext(name) != ".json"
	return isProgram || strings.HasPrefix(name, "--")
}

// findPreloadedLibrary prefers the library that was installed with this devctl.
func findPreloadedLibrary() (string, error) {
	var folders []string
	if self, err := os.Executable(); err == nil {
		folders = append(folders, filepath.Join(self, "../../lib"), filepath.Join(self, "../lib"))
	}
	folders = append(folders, filepath.SplitList(os.Getenv("LD_LIBRARY_PATH"))...)
	if home, err := os.UserHomeDir(); err == nil {
		folders = append(folders, filepath.Join(home, ".local/lib"))
	}
	folders = append(folders, "/usr/local/lib", "/usr/lib")
	folders = slices.DeleteFunc(folders, func(folder string) bool { return folder == "" })
	for _, folder := range folders {
		path, err := filepath.Abs(filepath.Join(folder, preloadedLibrary))
		if err != nil {
			return "", err
		}
		if _, err = os.Stat(path); err != nil {
			continue
		}
		if strings.ContainsAny(path, " :$") {
			return "", fmt.Errorf("the system cannot preload %s, since its path has a space, a colon or a "+
				"dollar sign; install it under another PREFIX", path)
		}
		return path, nil
	}
	return "", fmt.Errorf("%s is not installed: run `make -C capi install` in gpuyard's source, "+
		"or add its folder to LD_LIBRARY_PATH\n(looked in %s)", preloadedLibrary, strings.Join(folders, ", "))
}

// programEnvironment is devctl's own, with what the library needs.
func programEnvironment(library string, settings map[string]string) []string {
	// The library comes last, since it goes straight to the driver, past any library after it.
	preloads := strings.FieldsFunc(os.Getenv("LD_PRELOAD"), func(r rune) bool { return r == ':' || r == ' ' })
	preloads = slices.DeleteFunc(preloads, func(path string) bool { return filepath.Base(path) == preloadedLibrary })
	changes := map[string]string{
		"LD_PRELOAD": strings.Join(append(preloads, library), ":"),
		// A program built with AddressSanitizer would otherwise refuse to start behind any preloaded library.
		"ASAN_OPTIONS": strings.TrimSuffix("verify_asan_link_order=0:"+os.Getenv("ASAN_OPTIONS"), ":"),
	}
	for name, value := range settings {
		changes[settingPrefix+name] = value
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, changed := changes[name]
		return changed || strings.HasPrefix(name, settingPrefix)
	})
	for name, value := range changes {
		env = append(env, name+"="+value)
	}
	return env
}
