// Package compat checks that Tranche answers as MongoDB does: scripts of
// commands with their replies, and seeded comparisons of every query plan and
// chunk layout with a plain scan.
package compat
