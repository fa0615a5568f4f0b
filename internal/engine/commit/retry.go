package commit

// A commit's first run is hopeful: it reads as little as it can, waits for no one, and
// will share a batch. Each run that has to be repeated shows which hope was wrong, and
// the strategy gives that one up. No state decides what is stored, because every batch is
// conditional on what was read. They decide only what a run costs, and that one wins in the end.

// strategy is how a commit's next run goes about its work. The zero value is the first run's.
// Only the methods in this file change it, and each is named for what has happened.
type strategy struct {
	reading  reading
	queueing queueing
	sharing  sharing
	wanted   []string // These are the keys of the rows that the commit queues for.
}

// reading is where a run gets its rows. It only ever moves down this list.
type reading int

const (
	// fromMemory takes a row that this process wrote last from memory, and guesses that
	// a row is new if the closure writes it without looking.
	fromMemory reading = iota
	// fromStore still guesses, but reads from the store whatever the closure looks at.
	fromStore
	// withoutGuesses reads every row before the batch is sent.
	withoutGuesses
)

// queueing is where a commit stands towards the others of this process that want its rows.
type queueing int

const (
	// notQueued takes the rows if they are free, and otherwise queues.
	notQueued queueing = iota
	// mustQueue waits for the wanted rows before the closure runs again.
	mustQueue
	// hasQueued goes ahead even if the closure now wants another busy row, so that the
	// commit cannot be sent from one queue to the next for ever.
	hasQueued
)

// sharing is whether a commit's runs may be in one batch with other commits.
type sharing int

const (
	// inCompany joins another commit's batch if it is invited, and invites others to its own.
	inCompany sharing = iota
	// byItself does neither, for the rest of the commit.
	byItself
)

// recalls reports whether the run may take rows from memory.
func (s *strategy) recalls() bool { return s.reading == fromMemory }

// guesses reports whether the run may assume what a row holds without reading it.
func (s *strategy) guesses() bool { return s.reading != withoutGuesses }

// shares reports whether the run may be in one batch with other commits.
func (s *strategy) shares() bool { return s.sharing == inCompany }

// batchFailed follows a conflict, which a remembered row that was out of date may have caused.
func (s *strategy) batchFailed() { s.reading = max(s.reading, fromStore) }

// guessFailed follows a run that may have failed because it assumed what a row held.
// The commit also goes by itself, since the rows of a shared batch hold other commits' guesses.
func (s *strategy) guessFailed() {
	s.reading = withoutGuesses
	s.sharing = byItself
}

// onlyOneRun is for a commit that cannot run again, and so cannot afford a wrong guess.
func (s *strategy) onlyOneRun() { s.guessFailed() }

// cannotShare follows a run that was too large or too slow for a shared batch, that
// needs a transaction of its own, or that failed in company and may not fail alone.
func (s *strategy) cannotShare() { s.sharing = byItself }

// foundBusy follows a run that looked at rows which another commit is about to change.
func (s *strategy) foundBusy(keys []string) {
	s.queueing = mustQueue
	s.wanted = keys
}

// joinedQueue notes that the commit is waiting for its rows.
func (s *strategy) joinedQueue() { s.queueing = hasQueued }

// leftQueue notes that the commit gave up its place to ride in another's batch.
// If it has to run again, it has yet to get its rows.
func (s *strategy) leftQueue() { s.queueing = mustQueue }
