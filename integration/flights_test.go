//go:build shareddata

package integration

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tranchedb/tranche/internal/document"
)

var flights = flag.String("flights", "", "gzipped JSON lines of the 3,000,000 flights")

const (
	originMap    = `function() { emit(this.origin, {flights: 1, delay: this.delay}); }`
	originReduce = `function(origin, values) {
		var total = {flights: 0, delay: 0};
		values.forEach(function(v) { total.flights += v.flights; total.delay += v.delay; });
		return total;
	}`
	pythonJob = `
import sys, pymongo, bson.json_util
job = {"mapReduce": "flights", "map": sys.argv[2], "reduce": sys.argv[3], "out": {"inline": 1}}
print(bson.json_util.dumps(pymongo.MongoClient(sys.argv[1]).test.command(job)))`
)

// TestFlights needs mongoimport, and python3 with PyMongo, on PATH.
func TestFlights(t *testing.T) {
	dev, c := startDev(t)
	file, err := os.Open(*flights)
	must(t, err)
	defer file.Close()
	load := exec.CommandContext(t.Context(), "mongoimport", "--uri", c.uri, "--db", "test", "--collection", "flights")
	load.Stdin, err = gzip.NewReader(file)
	must(t, err)
	if output, err := load.CombinedOutput(); err != nil || !bytes.Contains(output, []byte("3000000 document(s) imported")) {
		t.Fatalf("mongoimport: %v\n%s", err, output)
	}
	c.awaitBalance("flights")
	if chunks := c.chunks("flights"); len(chunks) != 3 {
		t.Fatalf("the chunks are on %v", chunks)
	} else {
		t.Logf("chunks: %v", chunks)
	}
	c.checkOrigins()

	before := c.moves()
	stop := c.meanwhile(func(i int) error {
		chunks := c.docs("config", `{"find": "chunks", "sort": {"min": 1}}`)
		chunk := chunks[i%len(chunks)]
		_, err := c.try("admin", `{"moveRange": "test.flights", "min": %s, "toShard": "shard%d"}`, chunk.Get("min"), i/2%3)
		return err
	})
	for c.moves() < before+6 {
		c.checkOrigins()
	}
	stop()

	must(t, dev.Kill())
	must(t, dev.Start())
	c = connect(t, c.uri)
	c.checkOrigins()
	c.check()
}

// checkOrigins runs the job through both drivers, and compares the results with the known ones.
func (c *cluster) checkOrigins() {
	c.Helper()
	output, err := exec.CommandContext(c.Context(), "python3", "-c", pythonJob, c.uri, originMap, originReduce).Output()
	must(c, err)
	for driver, reply := range map[string]document.Doc{
		"Go":      c.run(`{"mapReduce": "flights", "map": %q, "reduce": %q, "out": {"inline": 1}}`, originMap, originReduce),
		"PyMongo": document.MustParseJSON(strings.TrimSpace(string(output))),
	} {
		origins, total := map[string]string{}, 0.0
		for result := range reply.Get("results").Doc().Values() {
			value := result.Doc().Get("value").Doc()
			origins[result.Doc().Get("_id").Str()] = fmt.Sprintf("%.0f %.0f", value.Get("flights").Double(), value.Get("delay").Double())
			total += value.Get("flights").Double()
		}
		if len(origins) != 229 || total != 3e6 || origins["ORD"] != "166341 1542589" || origins["DFW"] != "157162 1210298" || origins["ATL"] != "124711 1100966" {
			c.Fatalf("%s: %d origins with %.0f flights: ORD %s, DFW %s, ATL %s", driver, len(origins), total, origins["ORD"], origins["DFW"], origins["ATL"])
		}
	}
}
