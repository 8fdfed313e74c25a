package fold

import (
	"slices"

	"github.com/dop251/goja/ast"

	"github.com/tranchedb/tranche/internal/document"
	"github.com/tranchedb/tranche/internal/script/lang"
)

// These bound an analysis: the bytes of a function, and the nodes that it evaluates.
const (
	maxSource = 16 << 10
	maxWork   = 5000
)

// The analysis runs reduce once, on terms in place of values. A loop over the
// values runs its body once, and every variable or field that outlives a round
// must come out of it as a step: its old value combined with a field of the item.
type kind uint8

const (
	// These are the same whether or not values have been folded.
	same   kind = iota // anything else
	number             // a number
	text               // a known string
	array              // a fresh array
	record             // an object literal, or the part of values[0] at path

	// These differ.
	values // the values' fields at path, leaving out `skipped` of them
	length // of `of`
	spent  // what a loop left in a variable

	// These exist only in a round.
	item    // the value's field at path
	index   // of the item in `of`
	carried // what cell held when the round began
	orZero  // carried || 0
	step    // carried, combined by op with the item's field at path
	// And these in a loop over the names of the item's field at path.
	name
	pair        // [name, item[name]]
	itemEntry   // item[name]
	tallyEntry  // cell[name]
	tallyOrZero // cell[name] || 0
)

type term struct {
	kind    kind
	path    []string
	skipped int
	of      *term
	cell    *cell
	op      operation
	text    string
	absent  bool // it is null or a field that a literal lacks, or a step that may start from those

	fields map[string]*cell // of a record; those of values[0] appear when they are read
	names  []string         // of a literal, in order
	first  bool             // the record is part of values[0]
}

// A cell is a variable or a field.
type cell struct {
	term  *term
	round *round // the round that made it, or nil
	first bool   // it is a field of values[0]
}

type scope struct {
	parent *scope
	cells  map[string]*cell
}

type analysis struct {
	scope, globals *scope
	round          *round
	first          *term
	helpers        map[string]*ast.FunctionLiteral
	// disturbed is set once code that the analysis does not follow may have
	// changed what it knows, after which nothing more can be proved.
	disturbed bool
	columns   []column
	reached   [][]string // the paths of items that were read
	expected  []expectation
	work      int
}

// An expectation is something that must be true of a column, because the
// analysis has passed over code that would matter otherwise.
type expectation struct {
	path   []string
	op     operation // unless there is a demand, which is for numbers however they fold
	demand demand
}

func (a *analysis) expect(path []string, e expectation) {
	e.path = path
	a.expected = append(a.expected, e)
}

// noFold is what an analysis panics with when it finds no proof.
type noFold struct{}

func require(proved bool) {
	if !proved {
		panic(noFold{})
	}
}

// Analyze returns the plan for a reduce function, or nil if it cannot prove one.
func Analyze(reduce *lang.Script, jobScope document.Doc) (plan *Plan) {
	if reduce.Entry == nil || len(reduce.Entry.Source) > maxSource || redefinesBuiltins(reduce, jobScope) {
		return nil
	}
	// Gathering is always right, so whatever stops the analysis means no plan.
	defer func() { _ = recover() }()
	a := &analysis{globals: &scope{cells: map[string]*cell{}}, first: &term{kind: record, first: true, fields: map[string]*cell{}}}
	a.scope, a.helpers = a.globals, helpersOf(reduce)
	a.escape(a.apply(reduce.Entry, &term{}, &term{kind: values}))
	return a.plan()
}

// helpersOf returns the named functions that mention no variable but their
// parameters and Math, so that they mean the same wherever they are applied.
func helpersOf(reduce *lang.Script) map[string]*ast.FunctionLiteral {
	names, helpers := lang.NamesOf(reduce, nil), map[string]*ast.FunctionLiteral{}
	for name, mentions := range names.Mentions {
		var f *ast.FunctionLiteral
		for _, n := range mentions {
			id, ok := n.(*ast.Identifier)
			if f = nil; ok {
				value, _ := names.Definition(id)
				f = lang.AsFunction(value)
			}
			if f == nil {
				break
			}
		}
		if f != nil && len(f.Source) <= maxSource && !lang.Contains(f.Body, func(n ast.Node) bool {
			isParameter := func(b *ast.Binding) bool { return lang.NameOf(b.Target) == lang.NameOf(n) }
			return lang.NameOf(n) != "" && lang.NameOf(n) != "Math" && !slices.ContainsFunc(f.ParameterList.List, isParameter)
		}) && !slices.ContainsFunc(f.ParameterList.List, func(b *ast.Binding) bool { return b.Initializer != nil || lang.NameOf(b.Target) == "" }) {
			helpers[name] = f
		}
	}
	return helpers
}

// redefinesBuiltins reports whether a name that the analysis trusts may mean something else.
func redefinesBuiltins(reduce *lang.Script, jobScope document.Doc) bool {
	trusted := []string{"Array", "Math", "Number", "Object", "Infinity", "undefined", "parseInt", "parseFloat"}
	isTrusted := func(n ast.Node) bool { return slices.Contains(trusted, lang.NameOf(n)) }
	if slices.ContainsFunc(trusted, func(name string) bool { return !jobScope.Get(name).IsMissing() }) {
		return true
	}
	var root ast.Node = reduce.Entry
	if reduce.Setup != nil {
		root = reduce.Setup
	}
	return lang.Contains(root, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.Identifier:
			return n.Name == "eval" || n.Name == "arguments" || n.Name == "globalThis"
		case *ast.Binding:
			return isTrusted(n.Target)
		case *ast.FunctionLiteral:
			return n.Name != nil && isTrusted(n.Name)
		case *ast.AssignExpression:
			target := n.Left
			for dot, ok := target.(*ast.DotExpression); ok; dot, ok = target.(*ast.DotExpression) {
				target = dot.Left
			}
			return isTrusted(target)
		}
		return false
	})
}

func (a *analysis) plan() *Plan {
	columns := a.columns
	slices.SortFunc(columns, func(x, y column) int { return slices.Compare(x.path, y.path) })
	columns = slices.CompactFunc(columns, func(x, y column) bool { return x.op == y.op && slices.Equal(x.path, y.path) })
	for i := 1; i < len(columns); i++ {
		require(sharedPrefix(columns[i-1].path, columns[i].path) < len(columns[i-1].path))
	}
	for _, e := range a.expected {
		i := slices.IndexFunc(columns, func(c column) bool { return slices.Equal(c.path, e.path) })
		require(i >= 0 && (e.demand == anything && columns[i].op == e.op || e.demand != anything && columns[i].op <= opMax))
		columns[i].demand = max(columns[i].demand, e.demand)
	}
	// Reading a field can throw, unless a guard has seen that its object exists.
	for _, path := range a.reached {
		parent := path[:len(path)-1]
		require(slices.ContainsFunc(columns, func(c column) bool {
			return len(c.path) > len(parent) && sharedPrefix(c.path, parent) == len(parent)
		}))
	}
	return &Plan{columns: columns}
}

// fold records that the values are combined by op, and returns the outcome.
func (a *analysis) fold(op operation, path []string) *term {
	require(!a.disturbed)
	a.columns = append(a.columns, column{path: path, op: op})
	return &term{}
}

func (a *analysis) newCell(t *term) *cell { return &cell{term: t, round: a.round} }

func (a *analysis) enter() (leave func()) {
	outer := a.scope
	a.scope = &scope{parent: outer, cells: map[string]*cell{}}
	return func() { a.scope = outer }
}

func (a *analysis) find(name string) *cell {
	for s := a.scope; s != nil; s = s.parent {
		if c := s.cells[name]; c != nil {
			return c
		}
	}
	return nil
}

// variable returns the cell for a name, which may be a global.
func (a *analysis) variable(name string) *cell {
	if a.find(name) == nil {
		a.globals.cells[name] = &cell{term: &term{}}
	}
	return a.find(name)
}

// escape checks that t, which leaves the analysis, does not depend on folding.
func (a *analysis) escape(t *term) {
	a.spend()
	require(t.kind <= record)
	for _, field := range t.fields {
		a.escape(field.term)
	}
}

func (a *analysis) spend() {
	a.work++
	require(a.work < maxWork)
}

// opaque accepts code that the analysis does not follow, if it can reach nothing that depends on folding.
func (a *analysis) opaque(n ast.Node) *term {
	require(a.round == nil)
	reach := func(c *cell) {
		a.escape(c.term)
		a.disturbed = a.disturbed || c.term.kind == record || c.term.kind == array
		if _, isExpression := n.(ast.Expression); !isExpression {
			a.disturbed = true
		}
	}
	lang.Walk(n, func(n ast.Node, _ int) bool {
		a.spend()
		if c := a.find(lang.NameOf(n)); c != nil {
			reach(c)
		}
		switch n := n.(type) {
		case *ast.AssignExpression, *ast.UnaryExpression, *ast.ThisExpression:
			a.disturbed = true
		case *ast.FunctionLiteral, *ast.ArrowFunctionLiteral:
			a.disturbed = true
		case *ast.CallExpression:
			// A helper can see the variables that were not declared.
			if _, isMethod := n.Callee.(*ast.DotExpression); !isMethod {
				for _, c := range a.globals.cells {
					reach(c)
					a.disturbed = a.disturbed || c.term.kind != same
				}
			}
		}
		return true
	})
	return &term{}
}
