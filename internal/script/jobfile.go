package script

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tranchedb/tranche/internal/script/lang"
)

// ParseJobFile reads JavaScript that declares map, reduce and optionally
// finalize, among any helpers and constants. Each function of the job is the
// whole file followed by that function's name, so helpers and line numbers
// travel with it.
func ParseJobFile(name, source string) (Job, error) {
	source, _, err := transform.String(unicode.BOMOverride(transform.Nop), source)
	if err != nil || !utf8.ValidString(source) {
		return Job{}, fmt.Errorf("%s is not text: save it as UTF-8", name)
	}
	if strings.HasPrefix(source, "#!") {
		source = "//" + source[2:]
	}
	if err := lang.CheckProgram(source); err != nil {
		if mistake, ok := errors.AsType[*lang.SyntaxError](err); ok {
			return Job{}, fmt.Errorf("%s:%d: SyntaxError: %s", name, mistake.Line, mistake.Problem)
		}
		return Job{}, fmt.Errorf("%s: %w", name, err)
	}
	var job Job
	for _, part := range job.parts() {
		text := source + "\n;" + string(part.phase)
		script, err := lang.Parse(part.phase, text)
		switch {
		case err != nil:
			return Job{}, fmt.Errorf("%s: %w", name, err)
		case script.Setup != nil:
			*part.source = text
		case part.phase != lang.Finalize:
			return Job{}, fmt.Errorf("%s does not define %s: write `function %[2]s(...) {...}` at its top level", name, part.phase)
		}
	}
	return job, nil
}
