package idempotency

import "github.com/onceward/onceward/internal/config/declaration"

// Kind is one of the five declarations.
type Kind = declaration.Kind

// The kinds, named as their constructors are.
const (
	KindConverges  = declaration.Converges
	KindReceipt    = declaration.Receipt
	KindLeased     = declaration.Leased
	KindSingleShot = declaration.SingleShot
	KindUnsafe     = declaration.Unsafe
)

// Kind returns which declaration this is.
func (d Declaration) Kind() Kind { return declaration.Declaration(d).Kind() }
