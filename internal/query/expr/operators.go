package expr

import (
	"maps"

	"github.com/tranchedb/tranche/internal/dberr"
)

type table map[string]operator

// operators is filled by init because operators compile their operands, which
// leads back here.
var operators = table{}

func init() {
	for _, family := range []table{
		logicOperators, refusedOperators,
	} {
		maps.Copy(operators, family)
	}
}

var refusedOperators = table{"$meta": refuse, "$median": refuse, "$percentile": refuse}

func refuse(c *call) (node, error) { return node{}, dberr.Unsupported("the expression %s", c.name) }
