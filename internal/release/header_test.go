package release

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const header = "capi/gpuyard.h"

var (
	// notDeclared is comments, and the lines that guard the header and wrap it for C++.
	notDeclared = regexp.MustCompile(`(?ms)/\*.*?\*/|^#ifdef __cplusplus.*?^#endif|^#(ifndef|define) GPUYARD_H$|` +
		`^#include <\w+\.h>|^#endif`)
	enumeration   = regexp.MustCompile(`^enum \{(.*)\}$`)
	enumerator    = regexp.MustCompile(`^GPUYARD_\w+ = \d+$`)
	prototype     = regexp.MustCompile(`^[\w *]+gpuyard_\w+\([\w *,]+\)$`)
	parameterName = regexp.MustCompile(`(\w)(?: (\*+)| )\w+([,)])`)
)

// headerFeatures lists a header's constants with their values, and its functions with their types. It fails on any
// other kind of declaration, so that none escapes the check.
func headerFeatures(t *testing.T, text string) (features []string) {
	for declaration := range strings.SplitSeq(notDeclared.ReplaceAllString(text, ""), ";") {
		declaration = strings.Join(strings.Fields(declaration), " ")
		if constants := enumeration.FindStringSubmatch(declaration); constants != nil {
			for constant := range strings.SplitSeq(constants[1], ",") {
				constant = strings.TrimSpace(constant)
				require.Regexp(t, enumerator, constant)
				features = append(features, header+": "+constant)
			}
		} else if declaration != "" {
			require.Regexp(t, prototype, declaration)
			features = append(features, header+": "+parameterName.ReplaceAllString(declaration, "$1$2$3"))
		}
	}
	return features
}

func TestAHeadersFeaturesAreItsValuesAndTypes(t *testing.T) {
	const text = `enum { GPUYARD_A = 1, /* a; b */
		GPUYARD_B = 20 };
		const char *gpuyard_f(void);
		int gpuyard_g(int device, const char *name, void **queue);`
	assert.Equal(t, []string{
		header + ": GPUYARD_A = 1", header + ": GPUYARD_B = 20", header + ": const char *gpuyard_f(void)",
		header + ": int gpuyard_g(int, const char*, void**)",
	}, headerFeatures(t, text))
}
