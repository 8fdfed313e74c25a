package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/console"
	"github.com/tranchedb/tranche/internal/console/view"
)

func jobsCommand() *cobra.Command {
	var q client.JobQuery
	cmd := &cobra.Command{
		Use: "jobs", Short: "List the cluster's jobs, or show, watch or cancel one", Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if q.Limit < 0 {
				return errors.New("--limit cannot be negative")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&q.Running, "running", false, "leave out the jobs that have ended")
	cmd.Flags().Int64Var(&q.Limit, "limit", 20, "list at most this many, or with 0 all")
	asJSON := jsonFlag(cmd)
	cmd.AddCommand(showJobCommand(), watchJobCommand(), cancelJobCommand())
	return connected(cmd, func(ctx context.Context, s session, _ []string) error {
		list, err := s.Jobs(ctx, q)
		switch {
		case err != nil:
			return err
		case *asJSON:
			err = s.printAsJSON(list.Jobs)
		case len(list.Jobs) > 0:
			if s.print(view.Jobs(list.Jobs, time.Now())...); int64(len(list.Jobs)) == q.Limit {
				s.aside.Print(console.Faint.Line("There may be more: --limit 0 lists them all."))
			}
		case list.Partial:
		case q.Running:
			s.say("No job is running.")
		default:
			s.say("There are no jobs. Start one with `tranche run`.")
		}
		if list.Partial {
			return errors.New("the config servers do not answer, so the list has only the jobs that this router has not reported to them")
		}
		return err
	})
}

// jobCommand returns a command whose operand is a job's id.
func jobCommand(name, short string, run func(ctx context.Context, s session, id string) error) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " ID", Short: short, Args: operands(1),
		PreRunE: func(_ *cobra.Command, args []string) error { return catalog.CheckJobID(args[0]) },
	}
	return connected(cmd, func(ctx context.Context, s session, args []string) error { return run(ctx, s, args[0]) })
}

func showJobCommand() *cobra.Command {
	var asJSON *bool
	cmd := jobCommand("show", "Show a job with its phases", func(ctx context.Context, s session, id string) error {
		job, err := s.JobStatus(ctx, id)
		if err != nil {
			return err
		}
		if *asJSON {
			return s.printAsJSON(job)
		}
		s.print(view.Job(job)...)
		return nil
	})
	asJSON = jsonFlag(cmd)
	return cmd
}

func watchJobCommand() *cobra.Command {
	return jobCommand("watch", "Show a job's progress until it ends, and fail unless it succeeds", func(ctx context.Context, s session, id string) error {
		job, err := s.Watch(ctx, id, s.showProgress)
		return s.concludeJob(job, client.Succeeded, interruption(ctx, err, "the job goes on"))
	})
}

func cancelJobCommand() *cobra.Command {
	return jobCommand("cancel", "Stop a job, and wait until it has ended", func(ctx context.Context, s session, id string) error {
		job, err := s.Cancel(ctx, id)
		if err == nil && job.State != client.Cancelled {
			return fmt.Errorf("job %s had already ended: it %s", id, view.JobOutcome(job))
		}
		return s.concludeJob(job, client.Cancelled, err)
	})
}

func (s session) showProgress(job client.JobStatus) { s.aside.Show(view.JobProgress(job)) }

// concludeJob says how a job ended, as an error unless it was in the wanted state.
func (s session) concludeJob(job client.JobStatus, wanted client.State, err error) error {
	if err != nil {
		return err
	}
	if job.State != wanted {
		return fmt.Errorf("job %s %s", job.ID, view.JobOutcome(job))
	}
	s.say("Job %s %s.", job.ID, view.JobOutcome(job))
	return nil
}
