package dashboard

import "strconv"

const pageRows = 50

// pager is a page's place in a list.
type pager struct {
	From, To       int    // counting from 1
	Total          string // with a plus sign if there may be more
	Previous, Next string // addresses; empty at either end
}

// paged returns the page of a list that the visit asks for, or else the nearest.
// If more is true, the list is only the start of a longer one.
func paged[T any](v *visit, all []T, more bool) ([]T, pager) {
	n, _ := strconv.Atoi(v.query.Get("page"))
	n = max(min(n, (len(all)+pageRows-1)/pageRows), 1)
	from := (n - 1) * pageRows
	to := min(n*pageRows, len(all))
	p := pager{From: from + 1, To: to, Total: atLeast(len(all), more)}
	if n > 1 {
		p.Previous = v.link("page", strconv.Itoa(n-1))
	}
	if to < len(all) {
		p.Next = v.link("page", strconv.Itoa(n+1))
	}
	return all[from:to], p
}
