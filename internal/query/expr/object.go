package expr

import (
	"strings"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/accum/monoid"
)

var objectOperators = table{
	"$getField":      compileGetField,
	"$setField":      settingField("field", "input", "value"),
	"$unsetField":    settingField("field", "input"),
	"$objectToArray": unaryOn("an object", isObject, objectToArray),
	"$arrayToObject": onArray(arrayToObject),
	"$bsonSize":      unaryOn("an object", isObject, func(_ *call, v value) (value, error) { return integer(v.Size()), nil }),
	"$binarySize":    unary(binarySize),
}

func compileGetField(c *call) (_ node, err error) {
	specs := []value{c.spec, document.String("$$CURRENT")}
	if isObject(c.spec) && !holdsOperator(c.spec) {
		if specs, err = Arguments(c.name, c.spec, 2, "field", "input"); err != nil {
			return node{}, err
		}
	}
	if err := c.compileGiven(specs...); err != nil {
		return node{}, err
	}
	return c.apply(func(c *call, args []value) (value, error) {
		switch field, input := args[0], args[1]; {
		case !isString(field):
			return value{}, c.needs(3041704, "a string as field", field)
		case isObject(input):
			return input.Doc().Get(field.Str()), nil
		case input.IsNullish() && !input.IsMissing():
			return document.Null, nil
		}
		return document.Missing, nil
	})
}

// holdsOperator reports whether the object spec is an expression rather than named arguments.
func holdsOperator(spec value) bool {
	name, _ := spec.Doc().First()
	return strings.HasPrefix(name, "$")
}

func (c *call) checkFieldName(name value) error {
	if !isString(name) {
		return c.needs(4161107, "a string as a field name", name)
	}
	if strings.Contains(name.Str(), "\x00") {
		return c.fail(4940400, "cannot make a field name with a NUL byte")
	}
	return nil
}

func settingField(names ...string) operator {
	return func(c *call) (node, error) {
		if err := c.compileNamed(len(names), names...); err != nil {
			return node{}, err
		}
		if !c.operands[0].constant {
			return node{}, c.fail(4161106, "needs a constant field; write a name that starts with '$' as {$literal: name}")
		}
		if err := c.checkFieldName(c.operands[0].value); err != nil {
			return node{}, err
		}
		return c.apply(setField)
	}
}

func setField(c *call, args []value) (value, error) {
	if !isObject(args[1]) {
		return c.nullOrRefuse("an object as input", args[1])
	}
	target, replacement := args[0].Str(), document.Missing
	if len(args) == 3 {
		replacement = args[2]
	}
	out := c.object()
	for name, v := range args[1].Doc().All() {
		if name == target {
			v, replacement = replacement, document.Missing
		}
		out.Add(name, v)
	}
	out.Add(target, replacement)
	return c.built()
}

func objectToArray(c *call, object value) (value, error) {
	out := c.array()
	for name, v := range object.Doc().All() {
		out.OpenObject("").Str("k", name)
		if err := c.add("v", v); err != nil {
			return value{}, err
		}
		out.End()
	}
	return c.built()
}

func arrayToObject(c *call, array value) (value, error) {
	var object monoid.Object
	shape, keys := array.Doc().At(0).Type(), [2]string{"k", "v"}
	if shape == document.TypeArray {
		keys = [2]string{"0", "1"}
	}
	for pair := range array.Doc().Values() {
		if pair.Type() != shape || !isArray(pair) && !isObject(pair) || pair.Doc().Len() != 2 || pair.Doc().Get(keys[1]).IsMissing() {
			return value{}, c.fail(40392, "needs elements that are all [name, value] or all {k: name, v: value}")
		}
		name := pair.Doc().Get(keys[0])
		if err := c.checkFieldName(name); err != nil {
			return value{}, err
		}
		if err := object.Put(name.Str(), pair.Doc().Get(keys[1])); err != nil {
			return value{}, err
		}
	}
	return c.account(object.Partial())
}

func binarySize(c *call, v value) (value, error) {
	switch v.Type() {
	case document.TypeString:
		return integer(len(v.Str())), nil
	case document.TypeBinary:
		_, data := v.Binary()
		return integer(len(data)), nil
	}
	return c.nullOrRefuse("a string or binary data", v)
}
