package console

import "slices"

// widestColumn keeps one long cell from padding every other row. Such a cell
// is shown whole, and pushes the rest of its own row to the right.
const widestColumn = 64

// Column is a column of a table.
type Column struct {
	Title string
	// Right aligns the column as numbers are.
	Right bool
}

// Table lines cells up under their titles.
type Table struct {
	Columns []Column
	rows    [][]Span
}

// Add adds a row, which may have fewer cells than there are columns.
func (t *Table) Add(cells ...Span) { t.rows = append(t.rows, cells) }

// Lines returns the titles and the rows. Columns in which no row has anything are left out.
func (t *Table) Lines() []Line {
	widths := make([]int, len(t.Columns))
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], min(cell.width(), widestColumn))
		}
	}
	titles := make([]Span, len(t.Columns))
	for i, column := range t.Columns {
		if widths[i] > 0 {
			titles[i] = Span{column.Title, Faint}
			widths[i] = max(widths[i], min(titles[i].width(), widestColumn))
		}
	}
	lines := make([]Line, 0, 1+len(t.rows))
	for _, row := range slices.Concat([][]Span{titles}, t.rows) {
		lines = append(lines, t.align(row, widths))
	}
	return lines
}

// align pads only before a cell that has text, so no line ends in spaces.
func (t *Table) align(row []Span, widths []int) (line Line) {
	const gap = 2
	owed := 0
	for i, cell := range row {
		if widths[i] == 0 {
			continue
		}
		before, after := 0, max(widths[i]-cell.width(), 0)
		if t.Columns[i].Right {
			before, after = after, before
		}
		if owed += before; cell.Text != "" {
			line, owed = append(line, blank(owed), cell), 0
		}
		owed += after + gap
	}
	return line
}
