package declaration

import (
	"errors"
	"fmt"
	"strings"
)

// Registry records each function's declaration, and which names are taken.
// An app fills one as handlers are registered. The zero value is empty.
type Registry struct {
	owners map[string]string // by folded name, former names included
}

// Declare admits a function under its name and its former names. It refuses an
// empty declaration or reason, and a name that another function has or had:
// the two would share receipts.
func (r *Registry) Declare(function string, d Declaration, formerly ...string) error {
	if d.kind == "" {
		return errors.New(`it has no declaration: pass one from package idempotency, such as idempotency.Receipt("one commit")`)
	}
	if strings.TrimSpace(d.reason) == "" {
		return fmt.Errorf("its declaration has no reason: tell idempotency.%s why it holds", d.kind)
	}
	if r.owners == nil {
		r.owners = map[string]string{}
	}
	for _, name := range append([]string{function}, formerly...) {
		// The host ignores case, and a subscription's name has "-" for "_".
		folded := strings.ToLower(strings.ReplaceAll(name, "_", "-"))
		owner, taken := r.owners[folded]
		if taken {
			return fmt.Errorf("the name %q is taken by function %q: choose another", name, owner)
		}
		r.owners[folded] = function
	}
	return nil
}
