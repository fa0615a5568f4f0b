package spill

import (
	"context"
	"errors"
)

// Checklist is the names that a command has to find. It is for one goroutine.
//
// Several things may have one name. So a name that is struck off is still wanted until the next round.
type Checklist struct {
	names  *Map[string]
	struck *Map[int] // It has the round in which each was struck off.
	round  int
	left   int
}

// NewChecklist returns an empty Checklist, which the caller must close.
func NewChecklist(ctx context.Context) (*Checklist, error) {
	names, err := New[string](ctx)
	if err != nil {
		return nil, err
	}
	struck, err := New[int](ctx)
	if err != nil {
		return nil, errors.Join(err, names.Close())
	}
	return &Checklist{names: names, struck: struck}, nil
}

// Add lists a name, unless it is listed.
func (c *Checklist) Add(name string) error {
	added, err := c.names.Add(name, name)
	if added {
		c.left++
	}
	return err
}

// Wants reports whether any of the names is listed, and was not struck off in an earlier round.
func (c *Checklist) Wants(names ...string) (bool, error) {
	for _, name := range names {
		listed, err := c.names.Has(name)
		if err != nil {
			return false, err
		}
		if !listed {
			continue
		}
		round, struck, err := c.struck.Get(name)
		if err != nil || !struck || round == c.round {
			return err == nil, err
		}
	}
	return false, nil
}

// Strike strikes off those of the names that are listed.
func (c *Checklist) Strike(names ...string) error {
	for _, name := range names {
		listed, err := c.names.Has(name)
		if err != nil {
			return err
		}
		if !listed {
			continue
		}
		first, err := c.struck.Add(name, c.round)
		if err != nil {
			return err
		}
		if first {
			c.left--
		}
	}
	return nil
}

// NextRound ends the search for the names that have been struck off.
func (c *Checklist) NextRound() { c.round++ }

// Left returns how many names have not been struck off.
func (c *Checklist) Left() int { return c.left }

// FirstLeft returns the first of those that was listed, or nothing.
func (c *Checklist) FirstLeft(ctx context.Context) (string, error) {
	for name, err := range c.names.AsAdded(ctx) {
		if err != nil {
			return "", err
		}
		struck, err := c.struck.Has(name)
		if err != nil || !struck {
			return name, err
		}
	}
	return "", nil
}

// Close discards the names.
func (c *Checklist) Close() error { return errors.Join(c.names.Close(), c.struck.Close()) }
