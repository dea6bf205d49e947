package cudadouble

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

//go:embed c
var sources embed.FS

var libraries = map[string][]string{
	"libcuda": {"libcuda.so.1"},
	// Every name that is searched for, so that no real NVRTC is found first.
	"libnvrtc": {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"},
}

func compiler() []string { return strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc")) }

func cc(folder string, args ...string) error {
	words := append(compiler(), args...)
	command := exec.Command(words[0], words[1:]...)
	command.Dir = folder
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("cudadouble: %s: %w\n%s", command, err, output)
	}
	return nil
}

// objects compiles the libraries once for the process, and keeps them in memory so as to leave no file behind.
var objects = sync.OnceValues(func() (_ map[string][]byte, err error) {
	folder, err := os.MkdirTemp("", "cudadouble")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	if err = os.CopyFS(folder, sources); err != nil {
		return nil, err
	}
	compiled := map[string][]byte{}
	for name := range libraries {
		if err = cc(folder, "-c", "-fPIC", "-fvisibility=hidden", "-pthread", "c/"+name+".c"); err != nil {
			return nil, err
		}
		if compiled[name], err = os.ReadFile(filepath.Join(folder, name+".o")); err != nil {
			return nil, err
		}
	}
	return compiled, nil
})

// install links the libraries into a folder, without the symbols that they are to lack.
func install(folder string, o Options) error {
	compiled, err := objects()
	if err != nil {
		return err
	}
	write := func(name string, contents []byte) error {
		return os.WriteFile(filepath.Join(folder, name), contents, 0o600)
	}
	script := "{ global: *; };"
	if missing := o.missing(); len(missing) > 0 {
		script = "{ global: *; local: " + strings.Join(missing, "; ") + "; };"
	}
	err = write("exports", []byte(script))
	for name, files := range libraries {
		if o.RealCompiler && name == "libnvrtc" {
			continue
		}
		err = cmp.Or(err, write(name+".o", compiled[name]),
			cc(folder, "-shared", "-pthread", "-Wl,--version-script=exports", "-o", files[0], name+".o"))
		for _, alias := range files[1:] {
			err = cmp.Or(err, os.Symlink(files[0], filepath.Join(folder, alias)))
		}
	}
	if o.Absent {
		// The loader stops at a file that is not a library, and so does not go on to find a real driver.
		err = cmp.Or(err, write("libcuda.so.1", nil))
	}
	return err
}
