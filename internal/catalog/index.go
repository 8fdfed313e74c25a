package catalog

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

const (
	indexVersion   = 2
	maxIndexes     = 64
	maxIndexFields = 32
)

// indexOrder is the order in which the fields of a specification are stored and listed.
var indexOrder = strings.Fields("v key name background unique hidden partialFilterExpression sparse expireAfterSeconds collation")

func (x *Index) field(name string) document.Value { return document.Doc(x.Spec).Get(name) }

// Name returns the index's name.
func (x *Index) Name() string { return x.field("name").Str() }

// Key returns the index's key pattern.
func (x *Index) Key() document.Doc { return x.field("key").Doc() }

// IsUnique reports whether the index refuses duplicates.
func (x *Index) IsUnique() bool { return x.field("unique").Truthy() || x.Name() == IDIndex }

// Usable reports whether reads may use the index.
func (x *Index) Usable() bool { return !x.Building && !x.field("hidden").Truthy() }

// Expired returns the filter of the documents that a TTL index has outlived at some time, or nil for another index.
func (x *Index) Expired(now time.Time) (filter, order document.Doc) {
	seconds := x.field("expireAfterSeconds")
	if seconds.IsMissing() || x.Building {
		return nil, nil
	}
	path, _ := x.Key().First()
	b := document.Build().OpenArray("$and").Object("", x.partial())
	return b.OpenObject("").OpenObject(path).Add("$lt", document.Date(now.UnixMilli()-1000*seconds.Int())).Doc(), x.collation()
}

func (x *Index) collation() document.Doc { return x.field("collation").Doc() }

func (x *Index) partial() document.Doc { return x.field("partialFilterExpression").Doc() }

// IsSparse reports whether the index leaves out documents that lack its fields.
func (x *Index) IsSparse() bool { return x.field("sparse").Truthy() }

func (x *Index) coversAll() bool { return x.partial() == nil && !x.IsSparse() }

// sameEntries reports whether two indexes hold the same entries under the same rules.
func (x *Index) sameEntries(o *Index) bool {
	return SameKey(x.Key(), o.Key()) && x.IsUnique() == o.IsUnique() &&
		x.IsSparse() == o.IsSparse() && bytes.Equal(x.collation(), o.collation()) && sameFilter(x.partial(), o.partial())
}

// sameFilter reports whether two partial filters evidently match the same documents.
func sameFilter(a, b document.Doc) bool {
	if a == nil || b == nil || SameKey(a, b) {
		return (a == nil) == (b == nil)
	}
	f, errA := query.CompileFilter(a, &expr.Env{})
	g, errB := query.CompileFilter(b, &expr.Env{})
	return errA == nil && errB == nil && f.Implies(g) && g.Implies(f)
}

func (x *Index) compile() (*IndexSchema, error) {
	s := &IndexSchema{Index: x, Unique: x.IsUnique(), Sparse: x.IsSparse(), Partial: x.partial()}
	var err error
	if s.Collation, err = collation.Parse(x.collation()); err != nil {
		return nil, err
	}
	s.Pattern, err = query.ParsePattern(x.Key(), s.Collation)
	return s, err
}

// AddIndex appends an index with a checked specification, under a new id.
func (c *Collection) AddIndex(spec document.Doc) *Index {
	c.LastIndexId++
	index := &Index{Id: c.LastIndexId, Spec: spec}
	c.Indexes = append(c.Indexes, index)
	return index
}

// CreateIndex adds the index that a client specified to an unpublished
// definition. It returns nil if the collection already has that index.
func (c *Collection) CreateIndex(given document.Doc) (*Index, error) {
	spec, err := parseIndex(given, c.DefaultCollation())
	if err := cmp.Or(c.CheckStored(), err); err != nil {
		return nil, err
	}
	wanted := &Index{Spec: spec}
	if SameKey(wanted.Key(), idKey) {
		return nil, c.checkIDIndex(wanted)
	}
	for _, have := range c.Indexes {
		switch sameName, same := have.Name() == wanted.Name(), have.sameEntries(wanted); {
		case sameName && same:
			for _, option := range []string{"expireAfterSeconds", "hidden"} {
				if !document.Equal(have.field(option), wanted.field(option), nil) {
					return nil, dberr.New(dberr.IndexOptionsConflict, "index %s already exists with another value of %s: use collMod to change it", have.Name(), option)
				}
			}
			return nil, nil
		case sameName:
			return nil, dberr.New(dberr.IndexKeySpecsConflict,
				"index %s already exists with another specification: it is %s, and the request is %s", have.Name(), document.Doc(have.Spec), spec)
		case same:
			return nil, dberr.New(dberr.IndexOptionsConflict, "index already exists with a different name: %s", have.Name())
		}
	}
	if len(c.Indexes) == maxIndexes {
		return nil, dberr.New(dberr.CannotCreateIndex, "%s already has %d indexes, which is the limit", c.Namespace, maxIndexes)
	}
	if err := c.checkUnique(wanted); err != nil {
		return nil, err
	}
	return c.AddIndex(spec), nil
}

func (c *Collection) checkIDIndex(wanted *Index) error {
	if !wanted.coversAll() || wanted.field("unique").Truthy() || !wanted.Usable() ||
		!wanted.field("expireAfterSeconds").IsMissing() || !bytes.Equal(wanted.collation(), c.DefaultCollation()) {
		return dberr.New(dberr.InvalidIndexSpecificationOption, "the index on _id takes no options")
	}
	return nil
}

// checkUnique refuses a unique index whose equal keys could lie in different chunks.
func (c *Collection) checkUnique(index *Index) error {
	if !c.Sharded || !index.IsUnique() || index.Name() == IDIndex {
		return nil
	}
	fields, confined := index.Key().Fields(), bytes.Equal(index.collation(), c.keyCollation())
	for path := range document.Doc(c.Key).All() {
		name, _, _ := fields.Next()
		confined = confined && name == path
	}
	if !confined {
		return dberr.New(dberr.CannotCreateIndex, "unique index %s must start with the shard key %s and share its collation",
			index.Key(), document.Doc(c.Key))
	}
	return nil
}

// Droppable returns why index cannot be dropped, or nil.
func (c *Collection) Droppable(index *Index) error {
	switch {
	case index.Name() == IDIndex:
		return dberr.New(dberr.InvalidOptions, "cannot drop the _id index")
	case c.keyNeeds(index) && !isHashed(c.Key):
		return dberr.New(dberr.IllegalOperation, "cannot drop index %s: it is the shard key's", index.Name())
	}
	return nil
}

// Dispensable returns every index but the one on _id and those that support a ranged shard key.
func (c *Collection) Dispensable() []*Index {
	return slices.DeleteFunc(slices.Clone(c.Indexes), func(index *Index) bool {
		return index.Name() == IDIndex || c.Sharded && c.supportsKey(index) && !isHashed(c.Key)
	})
}

// keyNeeds reports whether index is the only one that supports a chosen shard key.
func (c *Collection) keyNeeds(index *Index) bool {
	return c.Sharded && c.supportsKey(index) &&
		!slices.ContainsFunc(c.Indexes, func(x *Index) bool { return x.Id != index.Id && c.supportsKey(x) })
}

// supportsKey reports whether index starts with the shard key and can find every document by it.
func (c *Collection) supportsKey(index *Index) bool {
	fields := index.Key().Fields()
	for path, kind := range document.Doc(c.Key).All() {
		if name, v, _ := fields.Next(); name != path || !document.Equal(v, kind, nil) {
			return false
		}
	}
	return index.Usable() && index.coversAll() && bytes.Equal(index.collation(), c.keyCollation())
}

func isHashed(key document.Doc) bool {
	for v := range key.Values() {
		if v.Identical(document.String("hashed")) {
			return true
		}
	}
	return false
}

// CheckIndex refuses a specification that no collection could have.
func CheckIndex(given document.Doc) error {
	_, err := parseIndex(given, nil)
	return err
}

// parseIndex checks a specification and returns it as listIndexes shows it.
func parseIndex(given, defaultCollation document.Doc) (document.Doc, error) {
	key := given.Get("key")
	if key.Type() != document.TypeObject {
		return nil, dberr.New(dberr.FailedToParse, "an index needs a key pattern: %s", given)
	}
	err := checkIndexKey(key.Doc())
	if err != nil {
		return nil, err
	}
	name := given.Get("name")
	if name.IsMissing() {
		name = document.String(defaultIndexName(key.Doc()))
	}
	if name.Type() != document.TypeString || name.Str() == "" || name.Str() == "*" || strings.Contains(name.Str(), "\x00") {
		return nil, dberr.New(dberr.CannotCreateIndex, "%s is not a valid index name", name)
	}
	if name.Str() == IDIndex && !SameKey(key.Doc(), idKey) {
		return nil, dberr.New(dberr.BadValue, "the name %s is reserved for the index on _id", IDIndex)
	}
	b, order := document.Build().Int("v", indexVersion).Add("key", key).Add("name", name), defaultCollation
	for option, v := range given.All() {
		switch option {
		case "key", "name", "ns":
		case "v":
			if version, _ := v.AsInt(); version != 1 && version != indexVersion {
				return nil, dberr.New(dberr.CannotCreateIndex, "%s is not an index version", v)
			}
		case "unique", "sparse", "hidden", "background":
			if v.Type() != document.TypeBool && !v.IsNumber() {
				return nil, dberr.New(dberr.TypeMismatch, "the index option %s must be a boolean", option)
			}
			if v.Truthy() || option == "sparse" || option == "background" { // MongoDB lists these two even if false
				b.Bool(option, v.Truthy())
			}
		case "partialFilterExpression", "collation":
			if v.Type() != document.TypeObject {
				return nil, dberr.New(dberr.TypeMismatch, "the index option %s must be an object", option)
			}
			if option == "collation" {
				order, err = collation.Normalize(v.Doc())
			} else {
				err = checkPartialFilter(v.Doc())
				b.Add(option, v)
			}
			if err != nil {
				return nil, err
			}
		case "expireAfterSeconds":
			if seconds := v.AsDouble(); !v.IsNumber() || !(seconds >= 0 && seconds <= math.MaxInt32) || key.Doc().Len() > 1 {
				return nil, dberr.New(dberr.CannotCreateIndex, "expireAfterSeconds must be from 0 to %d, on an index of one field", math.MaxInt32)
			}
			b.Int(option, int64(v.AsDouble()))
		case "wildcardProjection", "weights", "storageEngine", "prepareUnique":
			return nil, dberr.Unsupported("the index option %s", option)
		default:
			return nil, dberr.New(dberr.InvalidIndexSpecificationOption, "%q is not an index option", option)
		}
	}
	spec := inOrder(b.Object("collation", order).Doc(), indexOrder)
	switch {
	case isHashed(key.Doc()) && spec.Get("unique").Truthy():
		return nil, dberr.New(dberr.CannotCreateIndex, "a hashed index cannot be unique")
	case spec.Get("sparse").Truthy() && !spec.Get("partialFilterExpression").IsMissing():
		return nil, dberr.New(dberr.CannotCreateIndex, "an index cannot be both sparse and partial")
	}
	return spec, nil
}

func checkIndexKey(key document.Doc) error {
	if n := key.Len(); n == 0 || n > maxIndexFields {
		return dberr.New(dberr.CannotCreateIndex, "an index needs 1 to %d fields", maxIndexFields)
	}
	for path, v := range key.All() {
		switch {
		case strings.HasSuffix(path, "$**"):
			return dberr.Unsupported("a wildcard index")
		case v.Type() == document.TypeString && slices.Contains([]string{"text", "2d", "2dsphere"}, v.Str()):
			return dberr.Unsupported("a %s index", v.Str())
		case path == "_id" && key.Len() == 1 && v.IsNumber() && !SameKey(key, idKey):
			return dberr.New(dberr.BadValue, `an index on _id alone must be 1 or "hashed": the index %s serves both directions`, IDIndex)
		}
	}
	if _, err := query.ParsePattern(key, nil); err != nil {
		return dberr.New(dberr.CannotCreateIndex, "invalid index key %s: %v", key, err)
	}
	return nil
}

// checkPartialFilter allows only operators whose verdict on a document never
// changes, since entries are found again by evaluating the filter.
func checkPartialFilter(filter document.Doc) error {
	if _, err := query.CompileFilter(filter, &expr.Env{}); err != nil {
		return err
	}
	allowed := []string{"$and", "$or", "$eq", "$gt", "$gte", "$lt", "$lte", "$in", "$type", "$exists"}
	var check func(d document.Doc) error
	check = func(d document.Doc) error {
		for name, v := range d.All() {
			isOperator := strings.HasPrefix(name, "$")
			if isOperator && !slices.Contains(allowed, name) || name == "$exists" && !v.Truthy() || v.Type() == document.TypeRegex {
				return dberr.New(dberr.CannotCreateIndex, "a partial index cannot filter on %s: %s", name, v)
			}
			if name == "$and" || name == "$or" || !isOperator && v.Type() == document.TypeObject {
				if err := check(v.Doc()); err != nil {
					return err
				}
			}
		}
		return nil
	}
	return check(filter)
}

func defaultIndexName(key document.Doc) string {
	var parts []string
	for path, v := range key.All() {
		if n, ok := v.AsInt(); ok {
			v = document.Int(n)
		}
		parts = append(parts, path, strings.Trim(v.String(), `"`))
	}
	return strings.Join(parts, "_")
}
