package mrengine

import "github.com/tranchedb/tranche/mrengine/internal/rows"

// Interleave makes one task of several, as when they take over from one that was lost. It owns them.
func Interleave(tasks []Rows) Rows { return rows.Merge(tasks) }
