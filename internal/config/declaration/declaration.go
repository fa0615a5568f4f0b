// Package declaration is what the framework knows of the declarations that package idempotency makes.
package declaration

// Kind is one of the five declarations.
type Kind string

// The kinds, named as their constructors are.
const (
	Converges  Kind = "Converges"
	Receipt    Kind = "Receipt"
	Leased     Kind = "Leased"
	SingleShot Kind = "SingleShot"
	Unsafe     Kind = "Unsafe"
)

// Deduplicates reports whether a redelivery meets the first delivery's receipts.
func (k Kind) Deduplicates() bool { return k != Converges && k != Unsafe }

// Claims reports whether the declaration has the work claimed, because its handler may act where the engine cannot see.
// A job is claimed under Receipt too, but only so that it has one run at a time.
func (k Kind) Claims() bool { return k == Leased || k == SingleShot }

// Declaration is a kind, and the reason why it holds. An idempotency.Declaration converts to it.
type Declaration struct {
	kind   Kind
	reason string
}

// New returns a declaration.
func New(kind Kind, reason string) Declaration { return Declaration{kind, reason} }

// Kind returns which declaration this is.
func (d Declaration) Kind() Kind { return d.kind }

// Reason returns why the declaration holds.
func (d Declaration) Reason() string { return d.reason }
