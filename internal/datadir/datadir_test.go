package datadir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestOwnerOutlivesTheProcess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "nested")
	d, err := Open(path, "shard", "s1")
	must(t, err)
	must(t, d.Join("blue"))
	_, err = Open(path+"/../nested/", "shard", "s1")
	wantError(t, err, "in use")
	must(t, d.Close())

	d, err = Open(path, "shard", "s1")
	must(t, err)
	defer d.Close()
	if got, want := d.Owner(), (Owner{"blue", "shard", "s1"}); got != want {
		t.Errorf("owner is %v, want %v", got, want)
	}
	must(t, d.Join("blue"))
	wantError(t, d.Join("green"), "belongs to cluster blue")
	wantError(t, d.Join(""), "no id")
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{recordFile, `{"format": 1, "role": "shard", "name": "s2"}`, "belongs to shard s2, not shard s1"},
		{recordFile, `{"format": 1, "role": "config"}`, "belongs to config, not shard s1"},
		{recordFile, `{"format": 2, "role": {}}`, "run a newer Tranche"},
		{recordFile, `{}`, "unknown format"},
		{recordFile, `{"form`, "damaged"},
		{"WiredTiger.wt", "", "not Tranche's"},
	} {
		path := t.TempDir()
		must(t, os.WriteFile(filepath.Join(path, c.file), []byte(c.text), 0o600))
		for range 2 { // a refusal releases the lock
			_, err := Open(path, "shard", "s1")
			wantError(t, err, c.want)
		}
		if left, _ := os.ReadDir(path); c.file != recordFile && len(left) != 1 {
			t.Errorf("left %v in a foreign folder", left)
		}
	}
}

func TestInterruptedClaimIsRepeated(t *testing.T) {
	path := t.TempDir()
	for _, name := range []string{lockFile, draftFile} {
		must(t, os.WriteFile(filepath.Join(path, name), []byte("{"), 0o600))
	}
	d, err := Open(path, "config", "")
	must(t, err)
	must(t, d.Close())
}
