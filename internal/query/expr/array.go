package expr

import (
	"math"
	"slices"

	"github.com/tranchedb/tranche/internal/document"
)

var arrayOperators = table{
	"$isArray":      predicate(isArray),
	"$size":         unary(size),
	"$arrayElemAt":  binary(arrayElemAt),
	"$first":        onArray(func(_ *call, v value) (value, error) { return elementAt(v, 0), nil }),
	"$last":         onArray(func(_ *call, v value) (value, error) { return elementAt(v, -1), nil }),
	"$in":           binary(in),
	"$indexOfArray": positional(2, 4, indexOfArray),
	"$concatArrays": joining("arrays", isArray, concatArrays),
	"$slice":        positional(2, 3, slice),
	"$reverseArray": onArray(reverseArray),
	"$range":        positional(2, 3, numberRange),
	"$zip":          compileZip,
	"$sortArray":    compileSortArray,
}

func onArray(f func(c *call, v value) (value, error)) operator {
	return unaryOn("an array", isArray, f)
}

func elements(array value) []value {
	return slices.AppendSeq(make([]value, 0, array.Doc().Len()), array.Doc().Values())
}

// arrayOf returns values as the result.
func (c *call) arrayOf(values []value) (value, error) {
	c.array()
	for _, v := range values {
		if err := c.push(v); err != nil {
			return value{}, err
		}
	}
	return c.built()
}

func size(c *call, v value) (value, error) {
	if !isArray(v) {
		return value{}, c.needs(17124, "an array", v)
	}
	return integer(v.Doc().Len()), nil
}

// elementAt counts a negative index from the end.
func elementAt(array value, index int) value {
	if index < 0 {
		index += array.Doc().Len()
	}
	return array.Doc().At(index)
}

func arrayElemAt(c *call, array, position value) (value, error) {
	if array.IsNullish() || position.IsNullish() {
		return document.Null, nil
	}
	if !isArray(array) {
		return value{}, c.needs(28689, "an array", array)
	}
	index, ok := asInt32(position)
	if !ok {
		return value{}, c.needs(28691, "an index that fits an int", position)
	}
	return elementAt(array, index), nil
}

// indexIn returns the first index from start and before end at which array has v, or -1.
func (c *call) indexIn(array, v value, start, end int) int {
	for i, fields := 0, array.Doc().Fields(); i < end; i++ {
		_, element, ok := fields.Next()
		if !ok {
			break
		}
		if i >= start && document.Equal(element, v, c.env.Collation) {
			return i
		}
	}
	return -1
}

func in(c *call, v, array value) (value, error) {
	if !isArray(array) {
		return value{}, c.needs(40081, "an array as its second argument", array)
	}
	return document.Bool(c.indexIn(array, v, 0, math.MaxInt) >= 0), nil
}

func indexOfArray(c *call, args []value) (value, error) {
	if !isArray(args[0]) {
		return c.nullOrRefuse("an array", args[0])
	}
	start, end, err := c.searchRange(args[2:])
	return integer(c.indexIn(args[0], args[1], start, end)), err
}

func concatArrays(c *call, args []value) (value, error) {
	c.array()
	for _, array := range args {
		for v := range array.Doc().Values() {
			if err := c.push(v); err != nil {
				return value{}, err
			}
		}
	}
	return c.built()
}

func slice(c *call, args []value) (value, error) {
	if anyNullish(args[:2]) {
		return document.Null, nil
	}
	if !isArray(args[0]) {
		return value{}, c.needs(28724, "an array", args[0])
	}
	array := args[0].Doc()
	start, ok := asInt32(args[1])
	if !ok {
		return value{}, c.needs(28726, "a second argument that fits an int", args[1])
	}
	count := math.MaxInt32
	if len(args) == 3 {
		if count, ok = asInt32(args[2]); !ok || count <= 0 {
			return c.nullOrRefuse("a count that is a positive int", args[2])
		}
	} else if start >= 0 {
		start, count = 0, start
	}
	if start < 0 {
		start = max(0, array.Len()+start)
	}
	out := c.array()
	for v := range array.Values() {
		if out.Count() == count {
			break
		}
		if start--; start < 0 {
			out.Push(v)
		}
	}
	return c.built()
}

func reverseArray(c *call, array value) (value, error) {
	values := elements(array)
	slices.Reverse(values)
	return c.arrayOf(values)
}

func numberRange(c *call, args []value) (value, error) {
	bounds := [3]int{2: 1}
	for i, v := range args {
		var ok bool
		if bounds[i], ok = asInt32(v); !ok {
			return value{}, c.needs(34444, "numbers that fit an int", v)
		}
	}
	start, end, step := bounds[0], bounds[1], bounds[2]
	if step == 0 {
		return value{}, c.fail(34449, "needs a step other than zero")
	}
	const elementSize = 13 // a type, an index of seven digits and an int
	if (end-start)/step > maxValue/elementSize {
		return value{}, c.tooLarge()
	}
	out := c.array()
	for i := start; step > 0 && i < end || step < 0 && i > end; i += step {
		out.Push(integer(i))
	}
	return c.built()
}

func compileZip(c *call) (node, error) {
	args, err := Arguments(c.name, c.spec, 1, "inputs", "useLongestLength", "defaults")
	if err != nil {
		return node{}, err
	}
	inputs, longest, defaults := args[0], args[1], args[2]
	switch {
	case !isArray(inputs) || inputs.Doc().IsEmpty():
		return node{}, c.fail(34461, "needs inputs to be an array of at least one expression")
	case !longest.IsMissing() && longest.Type() != document.TypeBool:
		return node{}, c.needs(34463, "a bool as useLongestLength", longest)
	case !defaults.IsMissing() && !isArray(defaults):
		return node{}, c.needs(34462, "an array of expressions as defaults", defaults)
	}
	specs, fillers := elements(inputs), elements(defaults)
	width := len(specs)
	if len(fillers) == 0 {
		fillers = make([]value, width)
	} else if !longest.Bool() || len(fillers) != width {
		return node{}, c.fail(34466, "takes defaults only with useLongestLength, and one for each input")
	}
	if err := c.compileGiven(append(specs, fillers...)...); err != nil {
		return node{}, err
	}
	return c.apply(func(c *call, args []value) (value, error) { return c.zip(args[:width], args[width:], longest.Bool()) })
}

func (c *call) zip(inputs, defaults []value, longest bool) (value, error) {
	columns := make([]document.Fields, len(inputs))
	rows := 0
	for i, input := range inputs {
		if !isArray(input) {
			return c.nullOrRefuse("arrays as inputs", input)
		}
		if err := c.interrupted(); err != nil {
			return value{}, err
		}
		columns[i] = input.Doc().Fields()
		if n := input.Doc().Len(); i == 0 || (n > rows) == longest {
			rows = n
		}
	}
	out := c.array()
	for range rows {
		out.OpenArray("")
		for i := range columns {
			_, v, ok := columns[i].Next()
			if !ok {
				v = defaults[i]
			}
			if err := c.push(v); err != nil {
				return value{}, err
			}
		}
		out.End()
	}
	return c.built()
}
