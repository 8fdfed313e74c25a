package main

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/tranchedb/tranche/client"
)

func (s shell) detach(job string, flags ...string) (id string) {
	return strings.TrimSpace(s.run(job, "mail", append(flags, "--detach", "--out=n")...).is(0, "tranche jobs watch").stdout)
}

func TestJobs(t *testing.T) {
	t.Parallel()
	s := newShell(t, 1, 1<<20)
	s.insert("mail", `{"to": ["a", "b"]}`, `{"to": ["a"]}`)
	s.tranche("jobs").is(0, "There are no jobs")
	s.tranche("jobs", "--json").prints("[]\n")

	good := s.detach(mailJob)
	s.tranche("jobs", "watch", good).is(0, "Job "+good+" succeeded after")
	s.tranche("jobs", "show", good).is(0, `State +succeeded`, `100%`, `Output +d.n \(replace\)`, `Tier +compiled`, `map +2 +2 +documents read`)
	s.tranche("jobs", "cancel", good).is(1, "had already ended: it succeeded")

	bad := s.detach(s.file(`function map() { throw new Error("no good") } function reduce() {}`))
	s.tranche("jobs", "watch", bad).is(1, "failed after .*no good")

	endless := s.file(`function map() { for (;;) {} } function reduce() {}`)
	s.tranche("jobs", "watch", s.detach(endless, "--timeout=300ms")).is(1, "time limit")
	long := s.detach(endless, "--comment=for ever")
	s.tranche("jobs").is(0, `^ID +STATE.*\n`+long+` +running .* d.mail +d.n +for ever\n`, good+` +succeeded +100% .* mail-per-recipient.js\n`)
	var listed []client.JobStatus
	if must(t, json.Unmarshal([]byte(s.tranche("jobs", "--running", "--json").is(0).stdout), &listed)); len(listed) != 1 || listed[0].ID != long {
		t.Errorf("the running jobs are %+v", listed)
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer time.AfterFunc(100*time.Millisecond, interrupt).Stop()
	s.until(ctx, "jobs", "watch", long).is(130)
	s.tranche("jobs", "show", long, "--json").is(0, `"state":"running"`)
	s.tranche("jobs", "cancel", long).is(0, "was cancelled")
	s.tranche("jobs", "watch", long).is(1, "was cancelled")
	s.tranche("jobs", "--limit=1").is(0, `^ID.*\n`+long+`.*\nThere may be more`)
}

func TestAJobsTextStaysText(t *testing.T) {
	t.Parallel()
	s := newShell(t, 1, 1<<20)
	s.insert("mail", `{"to": ["\u001b[2J\u009b"]}`)
	id := s.detach(s.file(`function map() { throw new Error(this.to[0]) } function reduce() {}`), "--comment=\x1b[2J\u009b")
	for _, o := range []outcome{
		s.tranche("jobs", "watch", id).is(1), s.tranche("jobs", "cancel", id).is(1), s.tranche("jobs").is(0), s.tranche("jobs", "--json").is(0),
		s.tranche("jobs", "show", id).is(0), s.tranche("jobs", "show", id, "--json").is(0),
	} {
		if text := o.stdout + o.stderr; strings.ContainsAny(text, "\x1b\u009b") || !strings.Contains(text, `b[2J\u009b`) {
			t.Errorf("got %q", text)
		}
	}
}

func TestJobsRefusesMistakesBeforeItConnects(t *testing.T) {
	s := deadShell(t)
	s.tranche("jobs", "--limit=-1").is(1, "negative")
	s.tranche("jobs", "kill").is(1, `unknown command "kill"`)
	s.tranche("jobs", "show").is(1, "usage: tranche jobs show ID")
	s.tranche("jobs", "cancel", "7").is(1, "not a job's id")
}
