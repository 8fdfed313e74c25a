package catalog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/collation"
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// optionTypes are the options that a collection can have.
var optionTypes = map[string]document.Type{
	"collation": document.TypeObject, "validator": document.TypeObject,
	"validationLevel": document.TypeString, "validationAction": document.TypeString,
	"viewOn": document.TypeString, "pipeline": document.TypeArray,
}

// optionOrder is the order in which they are stored and listed.
var optionOrder = strings.Fields("viewOn pipeline validator validationLevel validationAction collation")

// refusedOptions are MongoDB's other options of create and collMod.
var refusedOptions = strings.Fields(`capped size max cappedSize cappedMax timeseries expireAfterSeconds clusteredIndex
	changeStreamPreAndPostImages encryptedFields storageEngine indexOptionDefaults dryRun`)

var optionChoices = map[string][]string{
	"validationLevel":  {"off", "moderate", "strict"},
	"validationAction": {"error", "errorAndLog", "warn"},
}

// ParseOptions checks the options of a create command, and returns them as
// listCollections shows them. Whether a view's pipeline is valid is for the
// caller to find out.
func ParseOptions(options document.Doc) (document.Doc, error) {
	var b document.Builder
	isView := !options.Get("viewOn").IsMissing()
	for name, v := range options.All() {
		want, known := optionTypes[name]
		var err error
		switch choices := optionChoices[name]; {
		case slices.Contains(refusedOptions, name):
			err = dberr.Unsupported("the collection option %s", name)
		case !known:
			err = dberr.New(dberr.UnknownField, "%q is not a collection option", name)
		case v.Type() != want:
			err = dberr.New(dberr.TypeMismatch, "%s must be of type %s, not %s", name, want, v.Type())
		case name != "collation" && isView != (name == "viewOn" || name == "pipeline"):
			err = dberr.New(dberr.InvalidOptions, "a view has viewOn and a pipeline, and a collection may have a validator: %s does not fit", name)
		case choices != nil && !slices.Contains(choices, v.Str()):
			err = dberr.New(dberr.BadValue, "%s must be one of %s", name, strings.Join(choices, ", "))
		case name == "validator":
			_, err = query.CompileFilter(v.Doc(), &expr.Env{})
			if v.Doc().IsEmpty() {
				continue
			}
		case name == "collation" && v.Doc().IsEmpty():
			err = dberr.New(dberr.BadValue, "the collation of a collection needs a locale")
		case name == "collation":
			var normal document.Doc
			if normal, err = collation.Normalize(v.Doc()); err == nil && normal == nil {
				continue
			}
			v = document.Object(normal)
		}
		if err != nil {
			return nil, err
		}
		b.Add(name, v)
	}
	if isView && options.Get("pipeline").IsMissing() {
		b.Add("pipeline", document.ArrayOf())
	}
	return inOrder(b.Doc(), optionOrder), nil
}

// inOrder returns the named fields of d, so that equal definitions have equal bytes.
func inOrder(d document.Doc, names []string) document.Doc {
	var b document.Builder
	for _, name := range names {
		b.Add(name, d.Get(name))
	}
	return b.Doc()
}

func (c *Collection) option(name string) document.Value { return document.Doc(c.Options).Get(name) }

// DefaultCollation returns the collection's collation, or nil.
func (c *Collection) DefaultCollation() document.Doc { return c.option("collation").Doc() }

// Validator returns the filter that written documents must match, or nil. If
// it is moderate, it spares updates of documents that did not match before.
func (c *Collection) Validator() (filter document.Doc, moderate bool) {
	level := c.option("validationLevel").Str()
	if level == "off" || c.option("validationAction").Str() == "warn" {
		return nil, false
	}
	return c.option("validator").Doc(), level == "moderate"
}

// IsView reports whether c is a view, which has neither chunks nor indexes.
func (c *Collection) IsView() bool { return !c.option("viewOn").IsMissing() }

// View returns the namespace that a view reads, and the stages that it applies.
func (c *Collection) View() (source string, pipeline document.Doc) {
	database, _ := SplitNamespace(c.Namespace)
	return database + "." + c.option("viewOn").Str(), c.option("pipeline").Doc()
}

// CheckStored refuses a view, for something that needs stored documents.
func (c *Collection) CheckStored() error {
	if c.IsView() {
		return dberr.New(dberr.CommandNotSupportedOnView, "%s is a view, not a collection", c.Namespace)
	}
	return nil
}

// Modified returns c as the fields of a collMod command leave it.
func (c *Collection) Modified(changes document.Doc) (*Collection, error) {
	next, options := c.CloneVT(), document.Doc(c.Options)
	for name, v := range changes.All() {
		switch {
		case name == "index":
			if err := cmp.Or(c.CheckStored(), next.modifyIndex(v)); err != nil {
				return nil, err
			}
		case name == "collation" || name == "viewOn" && !c.IsView():
			return nil, dberr.New(dberr.InvalidOptions, "collMod cannot set the %s of %s", name, c.Namespace)
		default:
			options = withField(options, name, v)
		}
		if strings.HasPrefix(name, "validat") { // from now on the defaults are listed too
			options = withDefault(withDefault(options, "validationLevel", "strict"), "validationAction", "error")
		}
	}
	var err error
	next.Options, err = ParseOptions(options)
	return next, err
}

func (c *Collection) modifyIndex(change document.Value) error {
	if change.Type() != document.TypeObject {
		return dberr.New(dberr.TypeMismatch, "the index of collMod must be an object")
	}
	name, key := change.Doc().Get("name"), change.Doc().Get("keyPattern")
	if name.IsMissing() == key.IsMissing() || change.Doc().Len() < 2 {
		return dberr.New(dberr.InvalidOptions, "the index of collMod needs either a name or a keyPattern, and something to change")
	}
	index, err := c.FindIndex(cmp.Or(name, key))
	if err != nil {
		return err
	}
	if index.Name() == IDIndex {
		return dberr.New(dberr.BadValue, "the _id index cannot be changed")
	}
	spec := document.Doc(index.Spec)
	for name, v := range change.Doc().All() {
		switch name {
		case "name", "keyPattern":
		case "expireAfterSeconds", "hidden":
			spec = withField(spec, name, v)
		default:
			return dberr.Unsupported("changing %s of an index", name)
		}
	}
	if spec.Get("hidden").Truthy() && c.keyNeeds(index) {
		return dberr.New(dberr.InvalidOptions, "cannot hide index %s: it is the shard key's", index.Name())
	}
	index.Spec, err = parseIndex(spec, nil)
	return err
}

func withDefault(d document.Doc, field, value string) document.Doc {
	return withField(d, field, cmp.Or(d.Get(field), document.String(value)))
}

// withField returns a copy of d in which the field has a new value.
func withField(d document.Doc, field string, value document.Value) document.Doc {
	var b document.Builder
	for name, v := range d.All() {
		if name == field {
			v, value = value, document.Missing
		}
		b.Add(name, v)
	}
	return b.Add(field, value).Doc()
}
