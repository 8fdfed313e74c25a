package catalog

import (
	"crypto/rand"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
)

// The history keeps the jobs that ended last, within both bounds.
const (
	MaxJobHistory      = 1000
	MaxJobHistoryBytes = 1 << 20
)

const jobIDLength = 12

// NewJobID returns 60 random bits, so routers name jobs without asking anyone.
func NewJobID() string { return strings.ToLower(rand.Text()[:jobIDLength]) }

// CheckJobID refuses what NewJobID cannot have returned.
func CheckJobID(id string) error {
	if len(id) != jobIDLength || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return dberr.New(dberr.BadValue, "%.40q is not a job's id, which has %d lower-case letters and digits", id, jobIDLength)
	}
	return nil
}

// Settled reports whether the job's router has said how it ended. Such a record never changes.
func (j *Job) Settled() bool { return j.GetState() != Job_RUNNING && j.GetState() != Job_LOST }
