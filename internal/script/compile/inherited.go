package compile

import "strings"

// inheritedByValues has the properties of the prototypes of strings, numbers,
// booleans and arrays. Any other that such a value lacks is undefined.
var inheritedByValues = func() map[string]bool {
	names := map[string]bool{}
	for name := range strings.FieldsSeq(`
		at charAt charCodeAt codePointAt concat constructor copyWithin endsWith entries every fill filter find findIndex findLast
		findLastIndex flat flatMap forEach includes indexOf isWellFormed join keys lastIndexOf length localeCompare map match matchAll normalize
		padEnd padStart pop push reduce reduceRight repeat replace replaceAll reverse search shift slice some sort splice split
		startsWith substr substring toExponential toFixed toLocaleLowerCase toLocaleString toLocaleUpperCase toLowerCase toPrecision
		toReversed toSorted toSpliced toString toUpperCase toWellFormed trim trimEnd trimLeft trimRight trimStart unshift valueOf values with
		anchor big blink bold fixed fontcolor fontsize italics link small strike sub sup`) {
		names[name] = true
	}
	return names
}()
