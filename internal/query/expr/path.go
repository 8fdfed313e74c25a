package expr

import (
	"strings"
	"unicode/utf8"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/document"
)

// compilePath compiles "$a.b" or "$$variable.a.b".
func (s *state) compilePath(text string) (node, error) {
	variable, path, hasPath := "CURRENT", text[1:], true
	if strings.HasPrefix(path, "$") {
		variable, path, hasPath = strings.Cut(path[1:], ".")
	}
	base, isRoot, err := s.variable(variable)
	if err != nil || !hasPath {
		return base, err
	}
	steps, err := SplitPath(path)
	if err != nil {
		return node{}, err
	}
	if isRoot && len(steps) == 1 {
		return node{eval: func(root document.Doc) (value, error) { return root.Get(path), nil }}, nil
	}
	c := s.newCall(text, document.Missing)
	return c.fold([]node{base}, func(root document.Doc) (value, error) {
		v, _ := base.eval(root) // a variable cannot fail
		v, rest := descend(v, steps)
		if len(rest) == 0 {
			return v, nil
		}
		gather(c.array(), v.Doc(), rest)
		return c.built()
	})
}

// descend follows steps through objects. If it meets an array on the way, it
// returns that with the steps that are left.
func descend(v value, steps []string) (value, []string) {
	for i, step := range steps {
		switch v.Type() {
		case document.TypeObject:
			v = v.Doc().Get(step)
		case document.TypeArray:
			return v, steps[i:]
		default:
			return document.Missing, nil
		}
	}
	return v, nil
}

// gather pushes what steps lead to from each object in array.
func gather(out *document.Builder, array document.Doc, steps []string) {
	for element := range array.Values() {
		if element.Type() != document.TypeObject {
			continue
		}
		if v, rest := descend(element, steps); len(rest) > 0 {
			gather(out.OpenArray(""), v.Doc(), rest)
			out.End()
		} else if !v.IsMissing() {
			out.Push(v)
		}
	}
}

// SplitPath checks a dotted field path, given without its leading $, and returns its steps.
func SplitPath(path string) ([]string, error) {
	if strings.Count(path, ".") >= maxDepth {
		return nil, dberr.New(dberr.Overflow, "field path has more than %d steps", maxDepth)
	}
	steps := strings.Split(path, ".")
	for _, step := range steps {
		if err := checkPathStep(step); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

func checkPathStep(name string) error {
	switch {
	case name == "":
		return dberr.New(15998, "a field name in a path may not be empty")
	case strings.Contains(name, "\x00"):
		return dberr.New(16411, "field name %q may not contain a NUL byte", name)
	case name[0] == '$' && name != "$ref" && name != "$id" && name != "$db":
		return dberr.New(16410, "field name %q may not start with '$'; use $getField or $setField for such names", name)
	}
	return nil
}

// variable resolves a variable, and reports whether it is the document itself.
func (s *state) variable(name string) (n node, isRoot bool, err error) {
	if slot := s.scope[name]; slot != nil {
		return node{eval: func(document.Doc) (value, error) { return *slot, nil }}, false, nil
	}
	switch name {
	case "ROOT", "CURRENT":
		s.readsRoot = true
		return node{eval: rootObject}, true, nil
	case "REMOVE":
		return constant(document.Missing), false, nil
	case "NOW":
		return constant(document.Date(s.env.Now.UnixMilli())), false, nil
	case "CLUSTER_TIME", "USER_ROLES", "SEARCH_META":
		return node{}, false, dberr.Unsupported("the variable $$%s", name)
	}
	switch v := s.env.Vars.Get(name); v.Type() {
	case document.TypeMissing:
		return node{}, false, dberr.New(17276, "Use of undefined variable: %s", name)
	case document.TypeUndefined:
		return constant(document.Missing), false, nil
	default:
		return constant(v), false, nil
	}
}

func rootObject(root document.Doc) (value, error) {
	if root == nil {
		root = document.Empty()
	}
	return document.Object(root), nil
}

// compileWith compiles spec where each of names is a variable that reads the
// slot at the same position.
func (s *state) compileWith(names []string, slots []value, spec value) (node, error) {
	if s.scope == nil {
		s.scope = map[string]*value{}
	}
	for i, name := range names {
		if err := checkVariableName(name); err != nil && name != "CURRENT" {
			return node{}, err
		}
		hidden := s.scope[name]
		s.scope[name] = &slots[i]
		defer func() { s.scope[name] = hidden }()
	}
	return s.compile(spec)
}

func checkVariableName(name string) error {
	valid := name != ""
	for i := 0; i < len(name) && valid; i++ {
		b := name[i]
		valid = 'a' <= b && b <= 'z' || b >= utf8.RuneSelf || i > 0 && ('A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_')
	}
	if !valid {
		return dberr.New(dberr.FailedToParse, "%q is not a valid variable name: start with a lower-case letter and go on with letters, digits or '_'", name)
	}
	return nil
}
