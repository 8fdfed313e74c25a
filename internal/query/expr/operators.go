package expr

import (
	"maps"
	"math/rand/v2"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

type table map[string]operator

// operators is filled by init because operators compile their operands, which
// leads back here.
var operators = table{}

func init() {
	for _, family := range []table{
		logicOperators, arithmeticOperators, stringOperators, regexOperators, arrayOperators, setOperators,
		objectOperators, bindingOperators, summaryOperators, dateOperators, conversionOperators, otherOperators,
	} {
		maps.Copy(operators, family)
	}
}

var otherOperators = table{
	"$rand":             compileRand,
	"$function":         compileFunction,
	"$toHashedIndexKey": compileHash,
	"$meta":             refuse,
	"$median":           refuse,
	"$percentile":       refuse,
}

func refuse(c *call) (node, error) { return node{}, dberr.Unsupported("the expression %s", c.name) }

func compileRand(c *call) (node, error) {
	if !isObject(c.spec) && !isArray(c.spec) || !c.spec.Doc().IsEmpty() {
		return node{}, c.fail(3040501, "takes no arguments: write {$rand: {}}")
	}
	return node{eval: func(document.Doc) (value, error) { return document.Double(rand.Float64()), nil }}, nil
}

func compileHash(c *call) (node, error) {
	if err := c.compileGiven(c.spec); err != nil {
		return node{}, err
	}
	return c.apply(func(_ *call, args []value) (value, error) {
		return document.Int64(document.Hash(orNull(args[0]), nil)), nil
	})
}

func orNull(v value) value {
	if v.IsMissing() {
		return document.Null
	}
	return v
}

func compileFunction(c *call) (node, error) {
	if err := c.compileNamed(3, "body", "args", "lang"); err != nil {
		return node{}, err
	}
	if lang := c.operands[2].value; !lang.Identical(document.String("js")) {
		return node{}, c.fail(31419, "supports only lang: \"js\"")
	}
	run, err := c.env.Function(c.name, c.operands[0].value)
	if err != nil {
		return node{}, err
	}
	// A script may be random or keep state, so it is never folded.
	return node{eval: c.applying(func(c *call, args []value) (value, error) {
		if !isArray(args[1]) {
			return value{}, c.needs(31266, "an array of args", args[1])
		}
		result, err := run(document.Missing, elements(args[1])...)
		if err != nil {
			return value{}, err
		}
		return c.account(result.Clone())
	})}, nil
}
