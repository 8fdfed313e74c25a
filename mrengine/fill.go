package mrengine

import (
	"strconv"

	"github.com/tranchedb/tranche/internal/document"
)

// fillMethods gives the window function of each method of $fill.
var fillMethods = map[string]string{"linear": "$linearFill", "locf": "$locf"}

// parseFill rewrites $fill as $setWindowFields for its methods and $addFields for its values.
func parseFill(p *Plan, s stage) error {
	o := optionsOf(s.name, s.spec, "partitionBy", "partitionByFields", "sortBy", "output")
	o.check(!o.object("output").IsEmpty(), 6050203, "needs at least one output")
	byMethod, byValue := document.Build(), document.Build()
	for dotted, spec := range o.object("output").All() {
		field, how := document.String("$"+dotted), optionsOf("each output of $fill", spec, "value", "method")
		how.check(how.has("value") != how.has("method"), 6050203, "needs either a value or a method")
		if how.has("value") {
			byValue.Add(dotted, call("$ifNull", field, how.spec.Get("value")))
		} else {
			function := fillMethods[how.text("method")]
			how.check(function != "", 6050202, "needs the method \"linear\" or \"locf\"")
			byMethod.Add(dotted, object(function, field))
		}
		o.fail(how.err)
	}
	partitionBy := o.spec.Get("partitionBy")
	if o.has("partitionByFields") {
		o.check(partitionBy.IsMissing(), 6050204, "takes partitionBy or partitionByFields, not both")
		fields := document.Build()
		for i, field := range o.pathList("partitionByFields", o.array("partitionByFields")) {
			fields.Str(strconv.Itoa(i), "$"+field.String())
		}
		partitionBy = fields.Value()
	}
	stages := newPipeline()
	if byMethod.Count() > 0 {
		stages.stage("$setWindowFields",
			document.Build().Add("partitionBy", partitionBy).Object("sortBy", o.object("sortBy")).Object("output", byMethod.Doc()).Value())
	}
	if o.err != nil {
		return o.err
	}
	return p.expand(stages.unlessEmpty("$addFields", byValue.Doc()))
}
