package integration

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/tranchedb/tranche/"

func TestPackagesKeepTheirDistance(t *testing.T) {
	roles := []string{module + "router", module + "shard", module + "config-server"}
	machinery := append(slices.Clone(roles), module+"internal/rpc", module+"internal/replica", "google.golang.org/grpc", "github.com/cockroachdb/pebble/v2")
	for _, rule := range []struct {
		pkg       string
		forbidden []string
		reason    string
	}{
		{"router", roles, "roles meet only at the services in internal/rpc"},
		{"shard", roles, "roles meet only at the services in internal/rpc"},
		{"config-server", roles, "roles meet only at the services in internal/rpc"},
		{"router", []string{"github.com/cockroachdb/pebble/v2"}, "a router keeps no data"},
		{"mrengine", machinery, "the engine knows no sockets or disks"},
		{"balancer", machinery, "the balancer knows no sockets or disks"},
		{"client", machinery, "programs that use the client must not link a server"},
	} {
		output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+rule.pkg).Output()
		must(t, err)
		for dependency := range strings.FieldsSeq(string(output)) {
			if dependency != module+rule.pkg && slices.Contains(rule.forbidden, dependency) {
				t.Errorf("%s depends on %s, but %s", rule.pkg, dependency, rule.reason)
			}
		}
	}
}
