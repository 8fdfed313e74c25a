package examples

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/local"
	"github.com/tranchedb/tranche/internal/script"
)

func TestMain(m *testing.M) {
	script.ServeIfChild()
	os.Exit(m.Run())
}

// A result is [key, value]. In inputs and results, @10:05 is that time on 1 March 2024, and @2024-01 the first of that month.
var examples = map[string]struct{ input, results []string }{
	"flights-per-origin.js": {
		[]string{`{"origin": "ORD", "delay": 5}`, `{"origin": "ATL", "delay": -3}`, `{"origin": "ORD", "delay": 10}`},
		[]string{`["ATL", {"flights": 1, "delay": -3, "meanDelay": -3}]`, `["ORD", {"flights": 2, "delay": 15, "meanDelay": 7.5}]`},
	},
	"mail-per-recipient.js": {
		[]string{`{"to": ["a@example.com", "b@example.com"]}`, `{"to": []}`, `{"to": ["b@example.com"]}`},
		[]string{`["a@example.com", 1]`, `["b@example.com", 2]`},
	},
	"posts-per-user.js": {
		[]string{`{"user": 1, "at": @11:00}`, `{"user": 2, "at": @12:00}`, `{"user": 1, "at": @09:00}`, `{"user": 1, "at": @10:00}`},
		[]string{`[1, {"posts": 3, "first": @09:00, "latest": @11:00}]`, `[2, {"posts": 1, "first": @12:00, "latest": @12:00}]`},
	},
	"word-count.js": {
		[]string{`{"text": "To be, or not to be"}`, `{"text": "..."}`, `{"text": "Be."}`},
		[]string{`["be", 3]`, `["not", 1]`, `["or", 1]`, `["to", 2]`},
	},
	"requests-per-hour.js": {
		[]string{
			`{"at": @10:00, "status": 200, "ms": 10}`, `{"at": @10:59, "status": 200, "ms": 25}`,
			`{"at": @10:30, "status": 500, "ms": 900}`, `{"at": @11:00, "status": 200, "ms": 7}`,
		},
		[]string{
			`[{"hour": @10:00, "status": 200}, {"requests": 2, "meanMs": 17.5}]`, `[{"hour": @10:00, "status": 500}, {"requests": 1, "meanMs": 900}]`,
			`[{"hour": @11:00, "status": 200}, {"requests": 1, "meanMs": 7}]`,
		},
	},
	"cohorts.js": {
		[]string{
			`{"joined": @2023-12, "visits": [@2023-12, @2024-02, @2024-02]}`, `{"joined": @2023-12, "visits": [@2023-12]}`,
			`{"joined": @2024-01, "visits": [@2024-02]}`,
		},
		[]string{`[{"cohort": "2023-12", "age": 0}, 2]`, `[{"cohort": "2023-12", "age": 2}, 1]`, `[{"cohort": "2024-01", "age": 1}, 1]`},
	},
	"sessions.js": {
		[]string{`{"user": 1, "at": @10:30}`, `{"user": 1, "at": @11:01}`, `{"user": 2, "at": @10:10}`, `{"user": 1, "at": @10:00}`},
		[]string{`[1, [{"start": @10:00, "clicks": 2}, {"start": @11:01, "clicks": 1}]]`, `[2, [{"start": @10:10, "clicks": 1}]]`},
	},
	"mutual-followings.js": {
		[]string{`{"_id": 1, "follows": [2, 3]}`, `{"_id": 2, "follows": [1]}`, `{"_id": 3, "follows": [2]}`},
		[]string{`[{"a": 1, "b": 2}, true]`, `[{"a": 1, "b": 3}, false]`, `[{"a": 2, "b": 3}, false]`},
	},
}

func parse(text string) document.Doc {
	words := strings.Split(text, "@")
	for i := 1; i < len(words); i++ {
		switch word := words[i]; {
		case word[2] == ':':
			words[i] = `{"$date": "2024-03-01T` + word[:5] + `:00Z"}` + word[5:]
		case word[4] == '-':
			words[i] = `{"$date": "` + word[:7] + `-01T00:00:00Z"}` + word[7:]
		default:
			words[i] = "@" + word
		}
	}
	return document.MustParseJSON(strings.Join(words, ""))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// load spreads documents over the shards, and returns the job that a file runs on them.
func load(t *testing.T, c *client.Client, file string, input []string) client.Job {
	shard := parse(fmt.Sprintf(`{"shardCollection": "d.%s", "key": {"_id": "hashed"}}`, file))
	must(t, c.Driver().Database("admin").RunCommand(t.Context(), bson.Raw(shard)).Err())
	for _, d := range input {
		_, err := c.Driver().Database("d").Collection(file).InsertOne(t.Context(), bson.Raw(parse(d)))
		must(t, err)
	}
	source, err := os.ReadFile(file)
	must(t, err)
	functions, err := script.ParseJobFile(file, string(source))
	must(t, err)
	return client.Job{Database: "d", Collection: file, Map: functions.Map, Reduce: functions.Reduce, Finalize: functions.Finalize}
}

func TestEveryExampleGivesItsAnswer(t *testing.T) {
	cluster, err := local.Start(t.Context(), local.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Shards: 3, Memory: 256 << 20, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer cluster.Close()
	c, err := client.Connect(t.Context(), cluster.URI()+"/?serverSelectionTimeoutMS=30000")
	must(t, err)
	defer c.Close()
	files, err := filepath.Glob("*.js")
	must(t, err)
	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			if file == "pagerank.js" {
				testPageRank(t, c)
				return
			}
			example := examples[file]
			want := example.results
			summary, err := c.Run(t.Context(), load(t, c, file, example.input), func(r client.Result) error {
				got, err := bson.Marshal(bson.D{{Key: "0", Value: r.Key}, {Key: "1", Value: r.Value}})
				if err != nil || len(want) == 0 {
					return fmt.Errorf("an extra result %s: %w", document.Doc(got), err)
				}
				if expected := parse(`{"pair": ` + want[0] + `}`).Get("pair").Doc(); !document.Equal(document.Object(got), document.Object(expected), nil) {
					t.Errorf("got %s, want %s", document.Doc(got), expected)
				}
				want = want[1:]
				return nil
			})
			if err != nil || len(want) > 0 || len(example.results) == 0 || summary.Tier != "compiled" {
				t.Errorf("it ran %+v, without the results %v: %v", summary, want, err)
			}
		})
	}
}

func testPageRank(t *testing.T, c *client.Client) {
	job := load(t, c, "pagerank.js", []string{
		`{"_id": "a", "value": {"rank": 0.25, "links": ["b", "c"]}}`, `{"_id": "b", "value": {"rank": 0.25, "links": ["c"]}}`,
		`{"_id": "c", "value": {"rank": 0.25, "links": ["a"]}}`, `{"_id": "d", "value": {"rank": 0.25, "links": ["c"]}}`,
	})
	job.Scope = bson.Raw(parse(`{"pages": 4}`))
	for step := range 30 {
		next := []string{"odd", "even"}[step%2]
		_, err := c.RunInto(t.Context(), job, next, client.Replace)
		must(t, err)
		job.Collection = next
	}
	// The solution of the four equations rank = 0.0375 + 0.85 * (the shares that link to the page).
	want := map[string]float64{"a": 0.37253, "b": 0.19582, "c": 0.39415, "d": 0.0375}
	_, err := c.Run(t.Context(), job, func(r client.Result) error {
		page, rank := r.Key.StringValue(), r.Value.Document().Lookup("rank").Double()
		if math.Abs(rank-want[page]) > 1e-4 {
			t.Errorf("page %s has the rank %f, want %f", page, rank, want[page])
		}
		delete(want, page)
		return nil
	})
	if err != nil || len(want) > 0 {
		t.Errorf("the pages %v have no rank: %v", want, err)
	}
}
