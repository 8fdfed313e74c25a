package collation

import (
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

const (
	simple          = "simple"
	shifted         = "shifted"
	backwardsLocale = "fr_CA" // the one in which backwards is on by default
	// version is the one that MongoDB reports, and that its dumps carry.
	version = "57.1"
)

// Strengths that mean more than the number of levels to compare.
const (
	tertiary  = 3
	identical = 5
)

// locales are those whose own alphabet golang.org/x/text orders as MongoDB does.
var locales = strings.Fields(`
	af as be bg bn bs bs_Cyrl ca cs cy de de_AT ee el en en_US eo es et fa fi fil fo fr fr_CA ga ha he hi
	hr hu hy id ig is it ja kl ko kok lb ln lt mk mr ms nb nl nn om pl ps pt ro ru se sk sl sq sr sr_Latn
	sv sw ta to tr uk vi yo zh zh_Hant zu`)

// tables names the rules of the locales for which the library has other ones, or none.
var tables = map[string]string{"bs": "hr", "sr_Latn": "hr", "nb": "nn"}

// untailored are the locales with no rules of their own. Only in these does a weight tell a letter's case.
var untailored = strings.Fields("de en en_US fr fr_CA ga id it lb ms nl pt sw zu")

// normalizing are the locales in which normalization is on by default.
var normalizing = strings.Fields("as bn el fa he hi ig kok mr ps ta vi yo")

type options struct {
	locale      string
	strength    int
	caseFirst   string
	alternate   string
	maxVariable string

	caseLevel, numericOrdering, normalization, backwards bool
}

func parseOptions(spec document.Doc) (options, error) {
	if spec.IsEmpty() {
		return options{locale: simple}, nil
	}
	o, err := defaults(spec.Get("locale"))
	if err != nil {
		return o, err
	}
	if o.locale == simple && spec.Len() > 1 {
		return o, dberr.New(dberr.FailedToParse, "the simple collation takes no options: %s", spec)
	}
	for name, v := range spec.All() {
		if err := o.set(name, v); err != nil {
			return o, err
		}
	}
	if o.backwards && o.strength == 1 && o.locale != backwardsLocale {
		return o, dberr.New(dberr.BadValue, "the collation option backwards needs a strength above 1")
	}
	if o.alternate == shifted && o.maxVariable != "punct" {
		return o, dberr.Unsupported(`the collation option {alternate: "shifted"} with {maxVariable: "space"}`)
	}
	if o.caseFirst != "off" && (o.caseLevel || !slices.Contains(untailored, o.locale)) {
		return o, dberr.Unsupported("the collation option caseFirst with caseLevel, or in a locale other than %s,", strings.Join(untailored, ", "))
	}
	if o.caseFirst != "off" && o.strength < tertiary {
		return o, dberr.New(dberr.BadValue, "the collation option caseFirst needs a strength above 2")
	}
	return o, nil
}

func defaults(locale document.Value) (options, error) {
	if locale.Type() != document.TypeString {
		return options{}, dberr.New(dberr.MissingField, "a collation needs a locale, as a string")
	}
	name := locale.Str()
	if name != simple && !slices.Contains(locales, name) {
		return options{}, dberr.New(dberr.BadValue, "the collation locale %.50q is unknown or not supported; Tranche has %s", name, strings.Join(locales, ", "))
	}
	return options{
		locale: strings.Clone(name), strength: tertiary, caseFirst: "off", alternate: "non-ignorable", maxVariable: "punct",
		normalization: slices.Contains(normalizing, name), backwards: name == backwardsLocale,
	}, nil
}

func (o *options) set(name string, v document.Value) error {
	var err error
	switch name {
	case "locale":
	case "caseLevel":
		o.caseLevel, err = flag(name, v)
	case "numericOrdering":
		o.numericOrdering, err = flag(name, v)
	case "normalization":
		o.normalization, err = flag(name, v)
	case "backwards":
		o.backwards, err = flag(name, v)
	case "strength":
		strength, _ := v.AsInt()
		if o.strength = int(strength); strength < 1 || strength > identical {
			err = dberr.New(dberr.BadValue, "the strength of a collation must be 1 to 5, not %s", v)
		}
	case "caseFirst":
		o.caseFirst, err = choice(name, v, []string{"off", "upper", "lower"})
	case "alternate":
		o.alternate, err = choice(name, v, []string{"non-ignorable", shifted})
	case "maxVariable":
		o.maxVariable, err = choice(name, v, []string{"punct", "space"})
	case "version":
		_, err = choice(name, v, []string{version})
	default:
		err = dberr.New(dberr.UnknownField, "unknown collation option %q", name)
	}
	return err
}

func flag(name string, v document.Value) (bool, error) {
	if v.Type() != document.TypeBool {
		return false, dberr.New(dberr.TypeMismatch, "the collation option %s must be a boolean, not %s", name, v)
	}
	return v.Bool(), nil
}

func choice(name string, v document.Value, honoured []string) (string, error) {
	if v.Type() == document.TypeString {
		if i := slices.Index(honoured, v.Str()); i >= 0 {
			return honoured[i], nil
		}
	}
	return "", dberr.New(dberr.BadValue, "the collation option %s must be one of %q, not %s", name, honoured, v)
}

// Normalize returns spec with every option spelled out, as listIndexes shows
// it, or nil for the order of bytes.
func Normalize(spec document.Doc) (document.Doc, error) {
	o, err := parseOptions(spec)
	if err != nil || o.locale == simple {
		return nil, err
	}
	return document.Build().
		Str("locale", o.locale).
		Bool("caseLevel", o.caseLevel).
		Str("caseFirst", o.caseFirst).
		Int("strength", int64(o.strength)).
		Bool("numericOrdering", o.numericOrdering).
		Str("alternate", o.alternate).
		Str("maxVariable", o.maxVariable).
		Bool("normalization", o.normalization).
		Bool("backwards", o.backwards).
		Str("version", version).
		Doc(), nil
}
