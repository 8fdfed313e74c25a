package expr

import (
	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr/convert"
)

var conversionOperators = table{
	"$type":       unary(func(_ *call, v value) (value, error) { return document.String(v.Type().String()), nil }),
	"$isNumber":   predicate(value.IsNumber),
	"$convert":    compileConvert,
	"$toBool":     convertingTo(convert.Target{Type: document.TypeBool}),
	"$toInt":      convertingTo(convert.Target{Type: document.TypeInt32}),
	"$toLong":     convertingTo(convert.Target{Type: document.TypeInt64}),
	"$toDouble":   convertingTo(convert.Target{Type: document.TypeDouble}),
	"$toDecimal":  convertingTo(convert.Target{Type: document.TypeDecimal}),
	"$toDate":     convertingTo(convert.Target{Type: document.TypeDate}),
	"$toObjectId": convertingTo(convert.Target{Type: document.TypeObjectID}),
	"$toString":   convertingTo(convert.Target{Type: document.TypeString, Format: "auto"}),
	"$toUUID":     convertingTo(convert.Target{Type: document.TypeBinary, Subtype: document.SubtypeUUID, Format: "uuid"}),
}

func convertingTo(target convert.Target) operator {
	return unary(func(c *call, v value) (value, error) {
		if v.IsNullish() {
			return document.Null, nil
		}
		return c.convert(target, v)
	})
}

func (c *call) convert(target convert.Target, v value) (value, error) {
	result, err := target.Convert(v)
	if err != nil {
		return value{}, err
	}
	return c.account(result)
}

func compileConvert(c *call) (node, error) {
	const onNull, onError = 3, 4
	if err := c.compileLazy(2, "input", "to", "format", "onNull", "onError"); err != nil {
		return node{}, err
	}
	return c.apply(func(c *call, args []value) (value, error) {
		target, err := convert.ParseTarget(args[1], args[2])
		switch {
		case err != nil:
			return value{}, err
		case args[0].IsNullish():
			return c.fallBack(onNull)
		case args[1].IsNullish():
			return document.Null, nil
		}
		result, err := c.convert(target, args[0])
		if c.given(onError) && dberr.Is(err, dberr.ConversionFailure) {
			return c.fallBack(onError)
		}
		return result, err
	})
}
