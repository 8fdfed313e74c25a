//go:build faults && linux

package faults

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/internal/rpc"
	"github.com/tranchedb/tranche/internal/testbed"
)

// A job's documents each emit their _id under keysPerDoc of its keys, which are long enough to be shuffled.
const jobDocs, keysPerDoc, jobKeys = 8192, 2, 4096

type jobRecord struct {
	State  string
	Reruns int
	Phases map[string]struct{ Done, Total int }
	Error  struct{ Errmsg string }
}

// killDuring kills a shard's leader in one phase of a job, which must succeed with the right output all the same.
func killDuring(phase string) func(*strike, string) error {
	return func(s *strike, name string) error {
		random := s.random(name)
		mode := pick(random, []string{"replace", "merge", "reduce"})
		if phase == "output" && mode == "replace" { // which has no such phase of its own
			mode = "reduce"
		}
		if err := s.prepareJob(name); err != nil {
			return err
		}
		// Once in every so many calls, the phase's function waits, so that the kill finds it running.
		slow := map[string]string{phase: "{ var until = Date.now() + 15; while (Date.now() < until) {} }"}
		var submitted struct {
			ID string `bson:"jobId"`
		}
		err := s.collection(s.steady, name).Database().RunCommand(s.ctx, ordered(
			"mapReduce", name, "out", bson.M{mode: name + "-out"}, "detach", true,
			"map", fmt.Sprintf(`function() { if (this._id %% 100 == 0) %s; for (var i = 0; i < %d; i++) emit({k: (this._id + i) %% %d, pad: %q}, this._id); }`,
				slow["map"], keysPerDoc, jobKeys, padding(100)),
			"reduce", fmt.Sprintf(`function(key, values) { if (key.k %% 50 == 0) %s; return Array.sum(values); }`, cmp.Or(slow["reduce"], slow["output"])),
		)).Decode(&submitted)
		if err != nil {
			return err
		}
		job, err := s.awaitJob(submitted.ID, func(j jobRecord) bool { return j.Phases[phase].Total > 0 })
		if err != nil {
			return err
		}
		if job.State == "running" {
			if s.victim, err = s.group.leader(s.ctx, nil); err == nil {
				err = s.restart((*testbed.Process).Kill, s.victim)
			}
		}
		job, failure := s.awaitJob(submitted.ID, func(jobRecord) bool { return false })
		if err = errors.Join(err, failure); err != nil {
			return err
		}
		if job.State != "succeeded" {
			return fmt.Errorf("the job with %s output %s: %s", mode, job.State, job.Error.Errmsg)
		}
		s.count("jobs", fmt.Sprintf("%s/%s/rerun=%v", phase, mode, job.Reruns > 0))
		return s.verifyJob(name, mode)
	}
}

// prepareJob fills the input, and gives the output a value of 1 under each even key. Both stay on the victim's shard.
func (s *strike) prepareJob(name string) error {
	input, output := make([]bson.M, jobDocs-1), make([]bson.D, jobKeys/2)
	for i := range input {
		input[i] = bson.M{"_id": i + 1}
	}
	for i := range output {
		output[i] = ordered("_id", ordered("k", 2*i, "pad", padding(100)), "value", 1)
	}
	err := s.collection(s.steady, name).Database().CreateCollection(s.ctx, name+"-out")
	for _, c := range []string{name, name + "-out"} {
		if err == nil {
			err = admin(s.ctx, s.steady, "configureCollectionBalancing", s.namespace(c), "noBalance", true, "chunkSize", 64).Err()
		}
	}
	if err == nil {
		_ = admin(s.ctx, s.steady, "moveChunk", s.namespace(name+"-out"), "find", bson.M{"_id": 0}, "to", s.group.name) // elsewhere it only proves less
		_, err = s.collection(s.steady, name).InsertMany(s.ctx, input)
	}
	if err == nil {
		_, err = s.collection(s.steady, name+"-out").InsertMany(s.ctx, output)
	}
	return err
}

// awaitJob returns a job's record once it has ended, or reached says so.
func (s *strike) awaitJob(id string, reached func(jobRecord) bool) (jobRecord, error) {
	for {
		var reply struct{ Job jobRecord }
		err := admin(s.ctx, s.steady, "jobStatus", id).Decode(&reply)
		if err != nil || reply.Job.State != "running" || reached(reply.Job) {
			return reply.Job, err
		}
		if err := rpc.Sleep(s.ctx, 10*time.Millisecond); err != nil {
			return reply.Job, err
		}
	}
}

func (s *strike) verifyJob(name, mode string) error {
	want := make([]int, jobKeys)
	for id := range jobDocs {
		for i := range keysPerDoc {
			want[(id+i)%jobKeys] += id
		}
	}
	results, err := findAll[struct {
		Key   struct{ K int } `bson:"_id"`
		Value int
	}](s.ctx, s.collection(s.steady, name+"-out"), bson.M{})
	if err == nil && len(results) != jobKeys {
		return fmt.Errorf("%s output has %d keys, want %d", mode, len(results), jobKeys)
	}
	for _, r := range results {
		if mode == "reduce" && r.Key.K%2 == 0 {
			r.Value--
		}
		if r.Value != want[r.Key.K] {
			return fmt.Errorf("%s output has %d under key %d, apart from what was there before; want %d", mode, r.Value, r.Key.K, want[r.Key.K])
		}
	}
	return errors.Join(err, s.collection(s.steady, name+"-out").Drop(s.ctx))
}
