// Package powerloss tests what a cluster's disks can do to it: lose whatever
// was not synced, at any step of any operation, fill up, or hold damaged data.
//
// The roles run in this process on file systems in memory, and are driven
// through the official driver. Every step of a move or a catalog change is a
// synced append to some member's log. So cutting the power at each sync in turn
// reaches every step, with no hook in the servers and no list of steps to keep.
package powerloss
