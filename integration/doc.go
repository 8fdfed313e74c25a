// Package integration holds black-box tests of whole clusters, driven through
// the official driver. Its sub-packages add faults, power loss and comparisons
// of query plans.
package integration
