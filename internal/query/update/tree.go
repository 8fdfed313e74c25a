package update

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tranchedb/tranche/internal/dberr"
	"github.com/tranchedb/tranche/internal/query"
)

// An edit is one operator on one path.
type edit struct {
	path string
	rest []string // the parts of path below the node that holds the edit
	modifier
}

// A node is a field that the update reaches. It is a leaf, which has one edit
// and no children, or it leads to all of its edits.
type node struct {
	name     string
	edits    []edit
	children []node // in the order of compareNames, which is that of new fields
	elements bool   // the children are $[] and $[id]
	present  bool   // in the object now being written
}

func (n *node) isLeaf() bool { return len(n.edits) == 1 && len(n.edits[0].rest) == 0 }

// compareNames orders numbers by value and other names by their bytes. To be a
// total order, it puts numbers before the other names that start with a digit.
func compareNames(a, b string) int {
	aIndex, bIndex := query.ArrayIndex(a), query.ArrayIndex(b)
	switch {
	case aIndex >= 0 && bIndex >= 0:
		return cmp.Compare(aIndex, bIndex)
	case aIndex >= 0:
		a = "0"
	case bIndex >= 0:
		b = "0"
	}
	return strings.Compare(a, b)
}

func (n *node) child(name string) *node {
	const mostToScan = 8
	if len(n.children) <= mostToScan {
		for i := range n.children {
			if n.children[i].name == name {
				return &n.children[i]
			}
		}
		return nil
	}
	i, found := slices.BinarySearchFunc(n.children, name, func(child node, name string) int { return compareNames(child.name, name) })
	if !found {
		return nil
	}
	return &n.children[i]
}

// buildTree arranges edits by their paths, and refuses two that overlap.
func buildTree(edits []edit) (*node, error) {
	slices.SortFunc(edits, func(a, b edit) int { return slices.CompareFunc(a.rest, b.rest, compareNames) })
	root := &node{edits: edits}
	return root, root.branch()
}

// branch makes the children of n from its edits, which are sorted.
func (n *node) branch() error {
	if n.isLeaf() || len(n.edits) == 0 {
		return nil
	}
	if len(n.edits[0].rest) == 0 {
		return conflict(n.edits[1], n.edits[0])
	}
	_, n.elements = elementsName(n.edits[0].rest[0])
	below := slices.Clone(n.edits)
	for len(below) > 0 {
		name, count := below[0].rest[0], 0
		if _, elements := elementsName(name); elements != n.elements {
			return conflict(below[0], n.edits[0])
		}
		for ; count < len(below) && below[count].rest[0] == name; count++ {
			below[count].rest = below[count].rest[1:]
		}
		child := node{name: name, edits: below[:count]}
		if err := child.branch(); err != nil {
			return err
		}
		n.children, below = append(n.children, child), below[count:]
	}
	return nil
}

func conflict(e, other edit) error {
	return dberr.New(dberr.ConflictingUpdateOperators, "updating the path '%s' would create a conflict at '%s'", e.path, other.path)
}
