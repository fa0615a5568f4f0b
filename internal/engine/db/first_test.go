package db_test

import (
	"testing"

	"github.com/onceward/onceward/internal/engine/parttest"
)

func TestPinnedValueIsTheFirstOfferedAndIsAskedForOnce(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		_, err := p.Deploy().DB.Pinned(p.Context(), "name", "first")
		p.Must(err)
		for range 10 {
			value, err := p.DB.Pinned(p.Context(), "name", "second")
			p.Must(err)
			if value != "first" {
				p.Fatalf("got %q", value)
			}
		}
		if p.Link.Requests() != 2 {
			p.Errorf("made %d requests, want one insert and one read", p.Link.Requests())
		}
	})
}
