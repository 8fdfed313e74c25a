package script

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/tranchedb/tranche/internal/dberr"
)

const jobFile = `#!/usr/bin/env tranche run
const skipped = new Set(["b"]), weight = 10;
function key(d) { return d.k.toUpperCase(); }
const map = d => {
  if (!skipped.has(d.k)) emit(key(d), d._id);
};
function reduce(key, values) { return Array.sum(values); }
let finalize = function(key, total) { return total * weight; } // no semicolon`

func TestJobFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(jobFile)
	if err != nil {
		t.Fatal(err)
	}
	inBothTiers(t, Options{}, func(t *testing.T, h *Host) {
		for _, source := range []string{jobFile, "\ufeff" + strings.ReplaceAll(jobFile, "\n", "\r\n"), utf16, jobFile + "\nfunction* unused() {}"} {
			job, err := ParseJobFile("job.js", source)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := run(t.Context(), h, job, numbered); got != `"A" 40.0` {
				t.Errorf("got %s, %v", got, err)
			}
			_, err = run(t.Context(), h, job, docs(`{"_id": 1}`))
			wantError(t, err, dberr.JSInterpreterFailure, "map failed at line 3")
			if p, err := h.Compile(t.Context(), job); err != nil || !p.Folds() || p.Tier().Compiled == h.interpret {
				t.Errorf("got %+v, %v", p, err)
			}
		}
	})
}

func TestMistakesInJobFiles(t *testing.T) {
	for source, want := range map[string]string{
		"function map() {}\n\nfunction reduce( {}": "job.js:3: SyntaxError",
		"let map;\nlet map;":                       "job.js:2: SyntaxError",
		"function map() {}":                        "job.js does not define reduce",
		"":                                         "job.js does not define map",
		"\x80\x81":                                 "job.js is not text",
	} {
		if _, err := ParseJobFile("job.js", source); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", source, err, want)
		}
	}
}
