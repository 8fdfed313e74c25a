package query

import (
	"math"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/query/expr"
)

// CompileFindProjection compiles the projection of a find, which may use $slice,
// $elemMatch and, with the find's filter f, the positional operator.
func CompileFindProjection(spec document.Doc, f *Filter, env *expr.Env) (*Projection, error) {
	p := projectionParser{Projection: &Projection{filter: f}, env: env, find: true}
	return p.projection(spec)
}

// CompileProject compiles a $project stage.
func CompileProject(spec document.Doc, env *expr.Env) (*Projection, error) {
	if spec.IsEmpty() {
		return nil, dberr.New(51272, "$project needs at least one field")
	}
	p := projectionParser{Projection: &Projection{}, env: env}
	return p.projection(spec)
}

// CompileAddFields compiles an $addFields or $set stage.
func CompileAddFields(spec document.Doc, env *expr.Env) (*Projection, error) {
	p := projectionParser{Projection: &Projection{keepOthers: true, inPlace: true}, env: env}
	return p.Projection, p.fields(nil, spec, p.computed)
}

// CompileUnset compiles an $unset stage, whose spec is a path or an array of them.
func CompileUnset(spec document.Value) (*Projection, error) {
	p := projectionParser{Projection: &Projection{keepOthers: true}}
	paths := oneOrMany(spec)
	if paths.IsEmpty() {
		return nil, dberr.New(31119, "$unset needs at least one field")
	}
	for v := range paths.Values() {
		if v.Type() != document.TypeString {
			return nil, dberr.New(31120, "$unset needs a string or an array of strings, not %s", v.Type())
		}
		at, err := parseFieldPath(v.Str())
		if err != nil {
			return nil, err
		}
		if err := p.add(at.names, shape{action: exclude}); err != nil {
			return nil, err
		}
	}
	return p.Projection, nil
}

// CompileReplaceRoot compiles the expression of a $replaceRoot or $replaceWith stage.
func CompileReplaceRoot(newRoot document.Value, env *expr.Env) (*Projection, error) {
	compiled, err := expr.Compile(newRoot, env)
	return &Projection{newRoot: compiled}, err
}

type projectionParser struct {
	*Projection
	env  *expr.Env
	find bool

	included, excluded string // the last path of each kind; _id can go with either
	elemMatch, sliced  bool
}

func (p *projectionParser) projection(spec document.Doc) (*Projection, error) {
	if err := p.fields(nil, spec, p.field); err != nil {
		return nil, err
	}
	id := p.root.child("_id")
	switch {
	case p.included != "" && p.excluded != "":
		return nil, dberr.New(31254, "a projection cannot both include %q and exclude %q", p.included, p.excluded)
	case p.elemMatch && p.root.positional:
		return nil, dberr.New(31255, "a projection cannot have both $elemMatch and the positional operator")
	}
	// Failing any other field, the weaker hints decide: _id, then $slice, then $elemMatch.
	p.keepOthers = p.excluded != "" || p.included == "" && (id == nil || id.action != include) && (p.sliced || !p.elemMatch)
	p.inPlace = p.keepOthers
	if id == nil && !p.keepOthers {
		return p.Projection, p.add([]string{"_id"}, shape{action: include})
	}
	return p.Projection, nil
}

// fields hands each path of a spec to leaf, reading {a: {b: 1}} as {"a.b": 1}.
func (p *projectionParser) fields(parent []string, spec document.Doc, leaf func(names []string, v document.Value) error) error {
	for dotted, v := range spec.All() {
		if parent != nil && p.inPlace && strings.Contains(dotted, ".") {
			return dberr.New(40183, "the dotted field name %q cannot be used inside an object", dotted)
		}
		positional := false
		if p.find {
			dotted, positional = strings.CutSuffix(dotted, ".$")
		}
		at, err := parseFieldPath(dotted)
		if err != nil {
			return err
		}
		names := slices.Concat(parent, at.names)
		switch first, operand := objectOrEmpty(v).First(); {
		case len(names) > document.MaxStoredDepth:
			err = dberr.New(dberr.Overflow, "a projected path cannot have more than %d parts", document.MaxStoredDepth)
		case positional:
			err = p.positional(names, v)
		case !operand.IsMissing() && (!strings.HasPrefix(first, "$") || IsReferenceField(first)):
			err = p.fields(names, v.Doc(), leaf)
		default:
			err = leaf(names, v)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isFlag(v document.Value) bool { return v.IsNumber() || v.Type() == document.TypeBool }

func (p *projectionParser) field(names []string, v document.Value) error {
	dotted := strings.Join(names, ".")
	if isFlag(v) {
		action, last := exclude, &p.excluded
		if v.Truthy() {
			action, last = include, &p.included
		}
		if dotted != "_id" {
			*last = dotted
		}
		return p.add(names, shape{action: action})
	}
	if v.Type() == document.TypeObject && v.Doc().IsEmpty() {
		return dberr.New(51270, "the projection of %q is an empty object: for that value, use $literal", dotted)
	}
	if operator, operand := objectOrEmpty(v).First(); p.find && objectOrEmpty(v).Len() == 1 {
		if s, ok := parseSlice(operand); ok && operator == "$slice" {
			p.sliced = true
			return p.add(names, s)
		}
		if operator == "$elemMatch" {
			return p.firstMatch(names, operand)
		}
	}
	p.included = dotted
	return p.computed(names, v)
}

func (p *projectionParser) computed(names []string, v document.Value) error {
	compiled, err := expr.Compile(v, p.env)
	if err != nil {
		return err
	}
	return p.add(names, shape{action: compute, computes: true, value: compiled.Eval})
}

// parseSlice reads the operand of a find's own $slice. Any other is the expression's.
func parseSlice(operand document.Value) (shape, bool) {
	count := func(v document.Value) int {
		if v.IsNaN() {
			return 0
		}
		return int(max(math.MinInt32, min(v.AsDouble(), math.MaxInt32)))
	}
	if operand.IsNumber() {
		n := count(operand)
		return shape{action: slice, skip: min(n, 0), limit: max(n, -n)}, true
	}
	if operand.Type() != document.TypeArray || operand.Doc().Len() != 2 {
		return shape{}, false
	}
	skip, limit := operand.Doc().At(0), operand.Doc().At(1)
	return shape{action: slice, skip: count(skip), limit: count(limit)}, skip.IsNumber() && limit.IsNumber() && count(limit) > 0
}

// firstMatch parses $elemMatch, which keeps the first element that matches.
func (p *projectionParser) firstMatch(names []string, operand document.Value) error {
	if len(names) > 1 {
		return dberr.New(31275, "$elemMatch cannot project the nested field %q", strings.Join(names, "."))
	}
	spec := document.Build().OpenObject(names[0]).Add("$elemMatch", operand).Doc()
	f, err := CompileElementFilter(spec, p.env)
	if err != nil {
		return err
	}
	p.elemMatch = true
	var array document.Builder
	return p.add(names, shape{action: compute, computes: true, value: func(root document.Doc) (document.Value, error) {
		position, err := f.Position(root)
		if position < 0 {
			return document.Missing, err
		}
		return array.ResetArray().Push(root.Get(names[0]).Doc().At(position)).Value(), err
	}})
}

func (p *projectionParser) positional(names []string, v document.Value) error {
	p.included = strings.Join(names, ".")
	switch {
	case !isFlag(v) || !v.Truthy():
		return dberr.New(31395, "the positional operator on %q can only include", p.included)
	case p.root.positional:
		return dberr.New(31276, "a projection cannot have more than one positional operator")
	case p.filter == nil:
		return dberr.New(51050, "the positional operator on %q needs a filter", p.included)
	}
	return p.add(names, shape{action: include, positional: true})
}

// add puts leaf in the tree at the given path.
func (p *projectionParser) add(names []string, leaf shape) error {
	s := &p.root
	for i, name := range names {
		s.computes, s.positional = s.computes || leaf.computes, s.positional || leaf.positional
		child := s.child(name)
		if child == nil {
			child = s.addChild(name)
		} else if child.action != enter || i == len(names)-1 {
			return dberr.New(31250, "path collision at %s: a projection cannot name both a field and a part of it", strings.Join(names, "."))
		}
		s = child
	}
	leaf.name = s.name
	*s = leaf
	return nil
}

func (s *shape) addChild(name string) *shape {
	const mostWithoutMap = 12
	child := &shape{name: name}
	s.children = append(s.children, child)
	if len(s.children) > mostWithoutMap {
		if s.byName == nil {
			s.byName = map[string]*shape{}
		}
		for _, c := range s.children[len(s.byName):] {
			s.byName[c.name] = c
		}
	}
	return child
}
