package compile

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

const (
	maxCacheBytes = 256 << 20
	// entryMagic starts an entry. A SHA-256 of the key and the contents follows, then the contents.
	entryMagic = "gpuyard kernel 1\n"
	// abandonedAfter is the age at which a half-written entry is taken to be a dead process's.
	abandonedAfter = time.Hour
)

// cacheFile matches what the cache wrote. It removes nothing else, whatever directory it is given.
var cacheFile = regexp.MustCompile(`^[0-9a-f]{64}\.(kernel|[0-9]+\.partial)$`)

// diskCache keeps binaries in a directory that any number of processes share without locks: an entry appears whole,
// by a rename, and is checked whenever it is read.
type diskCache struct {
	dir      string
	maxBytes int64
}

// prepare makes the directory. It refuses one that others can write, because its entries are run as code.
func (c diskCache) prepare() error {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(c.dir)
	if err == nil && !isPrivate(info) {
		return fmt.Errorf("%s is not used, as another user owns it or can write to it; chmod 700 it or name another",
			c.dir)
	}
	return err
}

func (c diskCache) path(key string) string { return filepath.Join(c.dir, key+".kernel") }

func entryHeader(key string, binary []byte) []byte {
	hash := sha256.New()
	hash.Write([]byte(key))
	hash.Write(binary)
	return hash.Sum([]byte(entryMagic))
}

// read gives nil for an entry that is missing or damaged.
func (c diskCache) read(key string) []byte {
	const headerBytes = len(entryMagic) + sha256.Size
	if key == "" {
		return nil
	}
	if info, err := os.Stat(c.path(key)); err != nil || !info.Mode().IsRegular() || info.Size() > c.maxBytes {
		return nil
	}
	data, err := os.ReadFile(c.path(key))
	if err != nil || len(data) <= headerBytes ||
		!bytes.Equal(data[:headerBytes], entryHeader(key, data[headerBytes:])) {
		return nil
	}
	_ = os.Chtimes(c.path(key), time.Time{}, time.Now()) // only the order of eviction depends on it
	return data[headerBytes:]
}

func (c diskCache) write(key string, binary []byte) error {
	data := append(entryHeader(key, binary), binary...)
	if int64(len(data)) > c.maxBytes {
		return fmt.Errorf("the binary has %d bytes, and the cache holds %d", len(binary), c.maxBytes)
	}
	partial, err := os.CreateTemp(c.dir, key+".*.partial")
	if err != nil {
		return err
	}
	_, err = partial.Write(data)
	if err = errors.Join(err, partial.Close()); err == nil {
		err = os.Rename(partial.Name(), c.path(key))
	}
	if err != nil {
		_ = os.Remove(partial.Name())
		return err
	}
	return c.evict()
}

// evict removes the least recently used entries that are beyond the limit.
func (c diskCache) evict() error {
	listed, err := os.ReadDir(c.dir)
	if err != nil {
		return err
	}
	var files []fs.FileInfo
	for _, file := range listed {
		if !cacheFile.MatchString(file.Name()) {
			continue
		}
		if info, err := file.Info(); err == nil { // else another process has removed it
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, file := range files {
		doomed := time.Since(file.ModTime()) > abandonedAfter
		if filepath.Ext(file.Name()) == ".kernel" {
			total += file.Size()
			doomed = total > c.maxBytes
		}
		if !doomed {
			continue
		}
		if err := os.Remove(filepath.Join(c.dir, file.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
