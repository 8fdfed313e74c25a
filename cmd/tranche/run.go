package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/tranchedb/tranche/client"
	"github.com/tranchedb/tranche/internal/catalog"
	"github.com/tranchedb/tranche/internal/console"
	"github.com/tranchedb/tranche/internal/console/view"
	"github.com/tranchedb/tranche/internal/script"
)

// A long result is printed as several tables, so that it never has to fit in memory.
const tableRows, tableBytes = 10_000, 16 << 20

type runFlags struct {
	job               client.Job
	query, scope      string
	format, out, mode string
	detach            bool
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use: "run JOB.js --db D --collection C", Short: "Run a MapReduce job from a file that defines map, reduce and optionally finalize",
		Example: `  tranche run examples/flights-per-origin.js --db air --collection flights --query '{"delay": {"$gt": 0}}'`,
		Args:    operands(1),
		PreRunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd); err != nil {
				return err
			}
			return f.read(args[0])
		},
	}
	cmd.Flags().StringVar(&f.job.Database, "db", "", "the database")
	cmd.Flags().StringVar(&f.job.Collection, "collection", "", "the collection to map")
	cmd.Flags().StringVar(&f.query, "query", "{}", "map only the documents that match this filter, in Extended JSON")
	cmd.Flags().StringVar(&f.scope, "scope", "{}", "globals for the job's functions, in Extended JSON")
	cmd.Flags().StringVar(&f.format, "format", "table", "table, or json for a line of Extended JSON for each result")
	cmd.Flags().StringVar(&f.out, "out", "", "write the results to this collection of the same database instead of printing them")
	cmd.Flags().StringVar(&f.mode, "mode", string(client.Replace), "what the results do to --out: replace, merge or reduce")
	cmd.Flags().DurationVar(&f.job.Timeout, "timeout", 0, "stop the job after this long, such as 30s (default: no limit)")
	cmd.Flags().StringVar(&f.job.Comment, "comment", "", "shown with the job in the list of jobs (default: the file's name)")
	cmd.Flags().BoolVar(&f.detach, "detach", false, "print the job's id and leave it running; needs --out")
	cmd.MarkFlagsMutuallyExclusive("out", "format")
	require(cmd, "db", "collection")
	return connected(cmd, func(ctx context.Context, s session, _ []string) error {
		if f.detach {
			return interruption(ctx, f.run(ctx, s), "`tranche jobs` shows whether the job has started")
		}
		return interruption(ctx, f.run(ctx, s), "the job was stopped")
	})
}

func (f *runFlags) check(cmd *cobra.Command) (err error) {
	if err := cmd.ValidateRequiredFlags(); err != nil {
		return err
	}
	mode := client.Mode(f.mode)
	switch {
	case f.format != "table" && f.format != "json":
		return fmt.Errorf("--format must be table or json, not %q", f.format)
	case !slices.Contains([]client.Mode{client.Replace, client.Merge, client.Reduce}, mode):
		return fmt.Errorf("--mode must be replace, merge or reduce, not %q", f.mode)
	case f.out == "" && f.detach:
		return errors.New("a detached job has nowhere to print its results: name a collection for them with --out")
	case f.out == "" && (cmd.Flags().Changed("mode") || cmd.Flags().Changed("out")):
		return errors.New("name the collection to write to with --out")
	case f.out != "" && f.out == f.job.Collection && mode == client.Replace:
		return fmt.Errorf("--out %s would replace the job's own input: choose another name", f.out)
	case f.job.Timeout < 0:
		return errors.New("--timeout cannot be negative")
	}
	if err := catalog.CheckDatabase(f.job.Database); err != nil {
		return err
	}
	if f.job.Query, err = parseObject("query", f.query); err != nil {
		return err
	}
	f.job.Scope, err = parseObject("scope", f.scope)
	return err
}

func parseObject(flag, text string) (object bson.Raw, err error) {
	// The driver's parser alone would ignore whatever follows the object.
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &fields) != nil || fields == nil {
		return nil, fmt.Errorf(`--%s must be one JSON object, with its names in double quotes as in '{"origin": "ORD"}', not %s`, flag, text)
	}
	if err := bson.UnmarshalExtJSON([]byte(text), false, &object); err != nil {
		return nil, fmt.Errorf("--%s is not valid Extended JSON: %w", flag, err)
	}
	return object, nil
}

func (f *runFlags) read(path string) error {
	const longest = 4 << 20 // far past what ParseJobFile accepts in any encoding
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(file, longest))
	if err != nil {
		return err
	}
	if len(source) == longest {
		return fmt.Errorf("%s is too long to be a job file", path)
	}
	f.job.Comment = cmp.Or(f.job.Comment, filepath.Base(path))
	functions, err := script.ParseJobFile(path, string(source))
	f.job.Map, f.job.Reduce, f.job.Finalize = functions.Map, functions.Reduce, functions.Finalize
	return err
}

func (f *runFlags) run(ctx context.Context, s session) error {
	// To the server a missing collection is an empty one, so a typing mistake would empty --out.
	database := s.Driver().Database(f.job.Database)
	names, err := database.ListCollectionNames(ctx, bson.D{{Key: "name", Value: f.job.Collection}})
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return fmt.Errorf("database %s has no collection named %q: `tranche status` lists the collections", f.job.Database, f.job.Collection)
	}
	if f.detach {
		return f.submit(ctx, s)
	}
	if s.aside.IsTerminal() {
		f.job.Progress = s.showProgress
	}
	if f.out == "" {
		return f.printResults(ctx, s)
	}
	summary, err := s.RunInto(ctx, f.job, f.out, client.Mode(f.mode))
	if err != nil {
		return err
	}
	n, err := database.Collection(f.out).EstimatedDocumentCount(ctx) // which is exact in Tranche
	if err != nil {
		return fmt.Errorf("the results were written, but could not be counted: %w", err)
	}
	s.aside.Print(console.Faint.Line("%s.%s holds %s, written %s", f.job.Database, f.out, view.Count(n, "document"), view.Ran(summary)))
	return nil
}

func (f *runFlags) submit(ctx context.Context, s session) error {
	id, err := s.Submit(ctx, f.job, f.out, client.Mode(f.mode))
	if err != nil {
		return err
	}
	s.say("%s", id)
	s.aside.Print(console.Faint.Line("The job has started. Follow it with `tranche jobs watch %s`.", id))
	return nil
}

func (f *runFlags) printResults(ctx context.Context, s session) error {
	var table []client.Result
	count, size := int64(0), 0
	summary, err := s.Run(ctx, f.job, func(r client.Result) error {
		if count++; f.format == "json" {
			text, err := bson.MarshalExtJSON(r, false, false)
			if err != nil {
				return err
			}
			s.printJSON(text)
		} else if table, size = append(table, r), size+len(r.Key.Value)+len(r.Value.Value); len(table) == tableRows || size >= tableBytes {
			s.print(append(view.Results(table), nil)...)
			table, size = table[:0], 0
		}
		return cmp.Or(s.out.Err(), ctx.Err())
	})
	if err != nil {
		return err
	}
	if s.print(view.Results(table)...); s.out.Err() == nil {
		s.aside.Print(console.Faint.Line("%s %s", view.Count(count, "result"), view.Ran(summary)))
	}
	return nil
}
