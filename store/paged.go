package store

import (
	"cmp"
	"iter"
)

// Paged implements Reader.Range for a backend that can fetch the first rows of
// a range. It validates p and r, then calls fetch with a Limit of 1 to pageRows
// until a page comes back short.
func Paged(p Partition, r Range, pageRows int, fetch func(page Range) ([]Row, error)) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		err := cmp.Or(p.Validate(), r.Validate())
		if err != nil {
			yield(Row{}, err)
			return
		}
		page := Range{From: r.From, To: r.To, Limit: pageRows}
		for read := 0; r.Limit <= 0 || read < r.Limit; read += page.Limit {
			if r.Limit > 0 {
				page.Limit = min(pageRows, r.Limit-read)
			}
			rows, err := fetch(page)
			if err != nil {
				yield(Row{}, err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
			if len(rows) < page.Limit {
				return
			}
			page.From = rows[len(rows)-1].Key + " " // no allowed character is lower
		}
	}
}
