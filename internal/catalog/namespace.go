// Package catalog defines the records that describe a cluster (shards,
// collections, indexes, chunks, moves) and the rules that they obey. Every
// role shares them. A record that has been published is never modified: a
// change makes a new one.
package catalog

import (
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
)

const (
	maxDatabaseName = 63
	maxNamespace    = 255
)

// SplitNamespace returns the parts of "database.collection".
func SplitNamespace(namespace string) (database, collection string) {
	database, collection, _ = strings.Cut(namespace, ".")
	return database, collection
}

// CheckDatabase refuses a name that no database can have.
func CheckDatabase(name string) error {
	if name == "" || len(name) > maxDatabaseName || strings.ContainsAny(name, "/\\. \"$\x00") {
		return dberr.New(dberr.InvalidNamespace,
			`invalid database name %q: it must have 1 to %d bytes, and no space or any of / \ . " $`, name, maxDatabaseName)
	}
	return nil
}

// CheckNamespace refuses a name that no collection can have.
func CheckNamespace(namespace string) error {
	database, collection := SplitNamespace(namespace)
	if err := CheckDatabase(database); err != nil {
		return err
	}
	switch {
	case collection == "" || collection[0] == '.' || strings.ContainsAny(collection, "$\x00"):
		return dberr.New(dberr.InvalidNamespace, "invalid collection name %q: it must not be empty, start with a dot or contain $", collection)
	case len(namespace) > maxNamespace:
		return dberr.New(dberr.InvalidNamespace, "namespace %q is longer than %d bytes", namespace, maxNamespace)
	}
	return nil
}

// CheckWritable refuses a namespace that clients cannot create or write to.
func CheckWritable(namespace string) error {
	if err := CheckNamespace(namespace); err != nil {
		return err
	}
	database, collection := SplitNamespace(namespace)
	if database == "config" || database == "local" || strings.HasPrefix(collection, "system.") {
		return dberr.New(dberr.InvalidNamespace, "cannot write to %s: the name is reserved", namespace)
	}
	return nil
}

// InScope reports whether namespace is scope, or lies in the database that
// scope names. Everything lies in the empty scope.
func InScope(namespace, scope string) bool {
	database, _ := SplitNamespace(namespace)
	return scope == "" || scope == namespace || scope == database
}
