package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuyard/gpuyard/internal/backends"
)

const maxDeviceIndex = 65535

// Selector names one device by UUID, by PCI address or, when both of those are empty, by index.
type Selector struct {
	Backend string // BackendCUDA, BackendOpenCL or BackendHost; empty leaves the choice to [Config.Backend]
	Index   int
	UUID    string // the UUID or a prefix of it: lower case, with its dashes, without "GPU-" or "MIG-"
	PCI     string // domain, bus, device and function in lower case, as in "0000:3b:00.0"
}

// ParseSelector reads an index ("1"), a UUID or its prefix ("GPU-8f3a", "MIG-8f3a") or a PCI address ("3b:00.0",
// "0000:3b:00.0"), in any letter case. Each may follow a backend, as in "opencl:1".
func ParseSelector(s string) (Selector, error) {
	selector, err := parseSelector(s)
	if err != nil {
		return Selector{}, fmt.Errorf("config: %w", err)
	}
	return selector, nil
}

// String returns the form that [ParseSelector] reads.
func (s Selector) String() string {
	prefix := ""
	if s.Backend != "" {
		prefix = s.Backend + ":"
	}
	switch {
	case s.UUID != "":
		return prefix + "GPU-" + s.UUID
	case s.PCI != "":
		return prefix + s.PCI
	}
	return prefix + strconv.Itoa(s.Index)
}

var (
	selectorBackends = backends.Names()
	indexPattern     = regexp.MustCompile(`^-?\d+$`)
	rangePattern     = regexp.MustCompile(`^\d+(-|\.\.)\d+$`)
	pciPattern       = regexp.MustCompile(`^(?:([0-9a-f]{1,8}):)?([0-9a-f]{2}:[01][0-9a-f]\.[0-7])$`)
)

func parseSelector(text string) (Selector, error) {
	var s Selector
	rest := strings.ToLower(strings.TrimSpace(text))
	if name, after, found := strings.Cut(rest, ":"); found && slices.Contains(selectorBackends, name) {
		s.Backend, rest = name, strings.TrimSpace(after)
	}
	if indexPattern.MatchString(rest) {
		index, err := strconv.Atoi(rest)
		if err != nil || index < 0 || index > maxDeviceIndex {
			return s, fmt.Errorf("device index %s is outside 0 to %d; for a UUID, put GPU- before it",
				quote(text), maxDeviceIndex)
		}
		s.Index = index
		return s, nil
	}
	if s.PCI = normalPCI(rest); s.PCI != "" {
		return s, nil
	}
	if strings.HasPrefix(rest, "gpu-") || strings.HasPrefix(rest, "mig-") {
		s.UUID = normalUUID(rest[len("gpu-"):])
	} else if len(rest) >= 4 { // anything shorter is more likely a slip than a UUID
		s.UUID = normalUUID(rest)
	}
	if s.UUID == "" {
		return s, fmt.Errorf("%s is not a device; %s", quote(text), selectorHint(rest))
	}
	return s, nil
}

func selectorHint(text string) string {
	name, after, hasColon := strings.Cut(text, ":")
	backend := nearest(name, selectorBackends)
	switch {
	case rangePattern.MatchString(text):
		return "list each index, as in [0, 1, 2]"
	case strings.HasPrefix(text, "mig-gpu-"):
		return "use the MIG slice's own UUID, which nvidia-smi -L prints"
	case backend != "" && hasColon:
		return "did you mean " + quote(backend+":"+after) + "?"
	case backend != "":
		return fmt.Sprintf("write %[1]s:0 for one device, or set backend: %[1]s for all of them", backend)
	}
	return "write an index (0 or cuda:0), a UUID (GPU-8f3a) or a PCI address (0000:3b:00.0)"
}

// normalPCI returns "" unless text is a lower-case PCI address. nvidia-smi prints eight digits of domain, lspci none.
func normalPCI(text string) string {
	parts := pciPattern.FindStringSubmatch(text)
	if parts == nil {
		return ""
	}
	domain := strings.TrimLeft(parts[1], "0")
	return strings.Repeat("0", max(0, 4-len(domain))) + domain + ":" + parts[2]
}

// normalUUID puts in any dashes that were left out. It returns "" unless text starts a lower-case UUID.
func normalUUID(text string) string {
	const shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	var uuid []byte
	for _, c := range []byte(text) {
		if len(uuid) < len(shape) && shape[len(uuid)] == '-' {
			if uuid = append(uuid, '-'); c == '-' {
				continue
			}
		}
		if len(uuid) == len(shape) || strings.IndexByte("0123456789abcdef", c) < 0 {
			return ""
		}
		uuid = append(uuid, c)
	}
	return strings.TrimSuffix(string(uuid), "-")
}

// check refuses a hand-built selector that ParseSelector could not have returned, since it would match no device.
func (s Selector) check() error {
	if s.Backend != "" && !slices.Contains(selectorBackends, s.Backend) {
		return fmt.Errorf("%s is not a backend; %s", quote(s.Backend), suggest(s.Backend, selectorBackends))
	}
	if s.UUID != "" && s.PCI != "" {
		return fmt.Errorf("%s has a PCI address too; keep one of the two", quote(s.String()))
	}
	if normalUUID(s.UUID) != s.UUID || normalPCI(s.PCI) != s.PCI {
		return fmt.Errorf("%s is not in normal form; make it with ParseSelector", quote(s.UUID+s.PCI))
	}
	_, err := parseSelector(s.String())
	return err
}
