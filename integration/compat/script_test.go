package compat

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// TestScripts runs each file of testdata in a database of its own. A line is a
// comment, or a command in Extended JSON whose names need no quotes. A command
// that names a namespace as "DB.name" goes to admin. It must succeed, unless "=>" and one of these follow:
//
//	[documents]  exactly what its cursor holds; of a listed collection, its options
//	{fields}     some fields of its reply
//	error CODE   its failure, or that of a statement in it
//	error        any failure but an internal error or a refusal as unsupported
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			db := database(t)
			for i, line := range strings.Split(string(text), "\n") {
				if line == "" || line[0] == '#' {
					continue
				}
				if err := runLine(t, db, line); err != nil {
					t.Errorf("%s:%d: %s\n%v", path, i+1, line, err)
				}
			}
		})
	}
}

var bareName = regexp.MustCompile(`([{,] ?)([$\w.]+):`)

func parse[T any](t *testing.T, text string) T {
	var wrapped struct{ V T }
	if err := bson.UnmarshalExtJSON([]byte(bareName.ReplaceAllString("{v: "+text+"}", `$1"$2":`)), false, &wrapped); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return wrapped.V
}

func runLine(t *testing.T, db *mongo.Database, line string) error {
	text, want, _ := strings.Cut(line, " => ")
	if strings.Contains(text, `"DB.`) {
		text, db = strings.ReplaceAll(text, `"DB.`, `"`+db.Name()+"."), client.Database("admin")
	}
	command := parse[bson.D](t, text)
	if strings.HasPrefix(want, "[") {
		got, err := readAll(t, db, command)
		for i, d := range got {
			if !d.Lookup("info", "uuid").IsZero() { // which differs from run to run
				got[i] = d.Lookup("options").Document()
			}
		}
		if err == nil && !slices.EqualFunc(got, parse[[]bson.Raw](t, want), func(a, b bson.Raw) bool { return bytes.Equal(a, b) }) {
			return fmt.Errorf("got %v", got)
		}
		return err
	}
	reply, err := db.RunCommand(t.Context(), command).Raw()
	if code, fails := strings.CutPrefix(want, "error"); fails {
		return checkFailure(err, strings.TrimSpace(code))
	}
	if err != nil || want == "" {
		return err
	}
	for name, v := range parse[map[string]bson.RawValue](t, want) {
		if !reply.Lookup(name).Equal(v) {
			return fmt.Errorf("got %v", reply)
		}
	}
	return nil
}

func checkFailure(err error, want string) error {
	const internal, unsupported = 1, 115
	codes := mongo.ErrorCodes(err)
	if len(codes) == 0 {
		return errors.Join(errors.New("got no error code"), err)
	}
	if strconv.Itoa(codes[0]) == want || want == "" && codes[0] != internal && codes[0] != unsupported {
		return nil
	}
	return fmt.Errorf("got code %d: %w", codes[0], err)
}
