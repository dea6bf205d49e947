package testrig

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/gpuyard/gpuyard/config"
	"github.com/gpuyard/gpuyard/devmgr"
)

// shared is what lasts as long as the test binary.
var shared = struct {
	mu      sync.Mutex
	cache   string
	keepers map[string]*devmgr.Manager
}{keepers: map[string]*devmgr.Manager{}}

func cacheDir() (dir string, err error) {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.cache == "" {
		shared.cache, err = os.MkdirTemp("", "gpuyard-kernels-")
	}
	return shared.cache, err
}

func keepContext(target string, cfg config.Config) error {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.keepers[target] != nil {
		return nil
	}
	m, err := devmgr.Open(cfg)
	if err == nil {
		shared.keepers[target] = m
	}
	return err
}

// Main is the body of a TestMain. It runs the tests, then releases the GPUs' contexts and removes the kernel cache.
// A hang fails in time even if the binary is run by hand.
// Without Main the tests work all the same, and the cache is left in the temporary directory.
func Main(m *testing.M) {
	_ = flag.Set("test.timeout", "10m") // it is a valid default, which the command line overrides
	code := m.Run()
	shared.mu.Lock()
	err := os.RemoveAll(shared.cache)
	for _, keeper := range shared.keepers {
		err = errors.Join(err, keeper.Close())
	}
	shared.mu.Unlock()
	if err != nil {
		fmt.Fprintln(os.Stderr, "testrig:", err)
		code = 1
	}
	os.Exit(code)
}
