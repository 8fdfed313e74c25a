// Package examples holds job files for `tranche run`.
package examples

import _ "embed" // for go:embed

// MailPerRecipient is the job that `tranche demo` runs.
//
//go:embed mail-per-recipient.js
var MailPerRecipient string
