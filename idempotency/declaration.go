// Package idempotency holds the declarations with which a handler says why it is
// safe to run again. There is no default: every handler picks one, and gives the
// reason it holds.
//
// To choose, look at what the handler does:
//
//   - It only writes through onceward.Commit and onceward.Once: [Receipt].
//   - Running it again changes nothing, as with a delete: [Converges].
//   - It calls something outside, and a repeat after a crash is acceptable: [Leased].
//   - It calls something outside, and a repeat is never acceptable: [SingleShot].
//   - None of these is true yet: [Unsafe].
//
// A declaration is a claim about the handler's code. Package oncetest checks it.
package idempotency

import "github.com/onceward/onceward/internal/config/declaration"

// Declaration is a handler's promise about reruns. The zero value declares
// nothing, and stops the app at start.
type Declaration declaration.Declaration

// Converges declares that a rerun, even days late and out of order, reaches the
// same state. The handler runs at least once, and on every redelivery.
func Converges(reason string) Declaration { return declare(declaration.Converges, reason) }

// Receipt declares that every effect goes through onceward.Commit or
// onceward.Once. The handler may run many times; its rows and events are
// written exactly once.
func Receipt(reason string) Declaration { return declare(declaration.Receipt, reason) }

// Leased declares outside effects that may repeat after a crash. The work is
// claimed before the handler runs, and runs again only if it failed or its claim
// expired unfinished. Its commits happen exactly once.
func Leased(reason string) Declaration { return declare(declaration.Leased, reason) }

// SingleShot declares that the handler must run at most once. A crash, or an
// error not marked with onceward.NotHappened, leaves it stranded: logged, and
// listed until a person says what happened.
func SingleShot(reason string) Declaration { return declare(declaration.SingleShot, reason) }

// Unsafe declares no promise. Event Grid still redelivers, but Onceward never
// replays the handler's dead letters unless a person insists.
func Unsafe(reason string) Declaration { return declare(declaration.Unsafe, reason) }

func declare(kind declaration.Kind, reason string) Declaration {
	return Declaration(declaration.New(kind, reason))
}

// String returns the declaration's name, such as "Receipt".
func (d Declaration) String() string { return string(declaration.Declaration(d).Kind()) }
