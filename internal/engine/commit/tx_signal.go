package commit

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// maxSignalBytes is the most JSON that a signal's data may be.
const maxSignalBytes = 1 << 20

// maxSignalNameBytes keeps a signal's name inside its column.
const maxSignalNameBytes = 1000

// Why a signal cannot be put in the mailbox of its key.
var (
	errWorkflowEnded = errors.New("the workflow had ended")
	errNotAWorkflow  = errors.New("which is not a workflow")
)

// Signal notes a signal for the workflow that has a key in a partition. It is staged
// when the closure returns, so the closure may start that workflow before or after.
func (tx *Tx) Signal(to store.Partition, key string, m layout.Message) {
	tx.live()
	signal := layout.Signal{Recipient: layout.Recipient{Table: to.Table, Partition: to.Key, Key: key}, Message: m}
	err := errors.Join(to.Validate(), checkKey(key), CheckMessage(m))
	if err != nil {
		tx.Fail(sendError(signal, err))
		return
	}
	tx.signals = append(tx.signals, signal)
}

// CheckMessage returns why a signal cannot be stored, or nil.
func CheckMessage(m layout.Message) error {
	switch {
	case m.Name == "":
		return errors.New("the signal's name is empty")
	case len(m.Name) > maxSignalNameBytes:
		return fmt.Errorf("the signal's name is %d bytes, over the limit of %d", len(m.Name), maxSignalNameBytes)
	case len(m.Data) > maxSignalBytes:
		return fmt.Errorf("the data is %d bytes, over the limit of %d (1 MB)", len(m.Data), maxSignalBytes)
	}
	return nil
}

func sendError(signal layout.Signal, err error) error {
	return fmt.Errorf("send %.100q to %.100q: %w", signal.Name, signal.Key, err)
}

// stageSignals stages the signals that the closure has sent, in their order.
func (tx *Tx) stageSignals() {
	for _, signal := range tx.signals {
		err := tx.send(signal)
		if err != nil {
			tx.Fail(sendError(signal, err))
			return
		}
	}
}

func (tx *Tx) send(signal layout.Signal) error {
	if signal.Home() != tx.commit.partition {
		return tx.forward(signal)
	}
	err := tx.deliver(signal)
	if errors.Is(err, errWorkflowEnded) {
		return tx.listSignal(signal, err.Error())
	}
	return err
}

// deliver puts a signal in the mailbox of its key, which is in the commit's partition.
// It always writes the row of the mailbox's task, so a workflow cannot start, begin
// to wait or end between this commit's read and its batch.
func (tx *Tx) deliver(signal layout.Signal) error {
	holder, err := tx.loadJob(signal.Key)
	if err != nil {
		return err
	}
	taker, err := tx.unfinishedUnder(holder)
	switch {
	case err != nil:
		return err
	case tx.isVacant(taker) && !taker.Watched(), !taker.Exists():
		return tx.keepForStart(taker, signal)
	case taker.Kind != layout.Mailbag && !taker.Workflow.On && !taker.Plan.Workflows:
		return work.Reject(fmt.Errorf("that job is of type %q, %w", taker.Type, errNotAWorkflow))
	case !taker.Watched():
		return work.Reject(errWorkflowEnded)
	}
	tx.stageSignal(taker.AddSignal(signal.Message))
	if taker.Workflow.Listening && taker.Waiting() && !taker.IsDue() {
		return tx.wake(taker)
	}
	tx.stageJob(taker)
	return nil
}

// keepForStart puts a Mailbag under a key that no job has. A workflow that is started
// there takes over its mailbox. If none is, the bag comes due and lists its signals.
func (tx *Tx) keepForStart(vacant layout.Task, signal layout.Signal) error {
	bag := layout.NewMailbag(vacant.Ref, layout.Label{Recipient: signal.Recipient, Untaken: "no workflow has been started under its key"})
	bag.Workflow.Mailbox = mailboxAfter(vacant)
	tx.chunks = append(tx.chunks, vacant.Body.ChunkDeletes(vacant.Ref.Key())...)
	tx.stageSignal(bag.AddSignal(signal.Message))
	return tx.stagePending(bag, tx.commit.committer.clock.ExpiresAt(time.Now()))
}

// forward queues a signal for another partition. All that a partition sends to one
// key goes through one Mailbag, so it arrives in the order of the commits.
func (tx *Tx) forward(signal layout.Signal) error {
	bag, err := tx.loadJob(layout.Hash("signals for", strings.ToLower(signal.Table), signal.Partition, signal.Key))
	if err != nil {
		return err
	}
	if bag.Exists() && bag.Watched() {
		tx.stageSignal(bag.QueueSignal(signal.Message))
		tx.stageJob(bag)
		return nil
	}
	bag = layout.NewMailbag(bag.Ref, layout.Label{Recipient: signal.Recipient})
	bag.Type = layout.Clip(signal.Name)
	bag.Trace = tx.commit.inv.Onward(tx.ctx)
	tx.stageSignal(bag.QueueSignal(signal.Message))
	return tx.stagePending(bag, bag.Due)
}

func (tx *Tx) stageSignal(head store.Op, chunks []store.Op) {
	tx.stage(head.Key).Replace(head.Columns)
	tx.chunks = append(tx.chunks, chunks...)
}

// listSignal stages a task that lists for a person a signal which nothing will take.
func (tx *Tx) listSignal(signal layout.Signal, why string) error {
	id, err := tx.freeJobID()
	if err != nil {
		return err
	}
	loose, err := layout.NewLooseSignal(tx.ref(id), signal, why)
	if err != nil {
		return err
	}
	loose.Trace = tx.commit.inv.Onward(tx.ctx)
	tx.chunks = append(tx.chunks, loose.Chunks...)
	return tx.stagePending(loose, loose.Due)
}

// bagSignals has the signals of a task that is ending, or being replaced, listed for a person.
func (tx *Tx) bagSignals(t *layout.Task) {
	if t.MayHaveSignals() {
		bag := t.BagSignals()
		tx.Fail(tx.stagePending(bag, bag.Due))
	}
}

// newMailbox returns the mailbox of a workflow that takes the place of whatever has its id.
func (tx *Tx) newMailbox(id string) (layout.Mailbox, error) {
	before, err := tx.loadJob(id)
	return mailboxAfter(before), err
}

// mailboxAfter returns the mailbox of a task that takes the place of another. What was sent
// to a workflow that has ended is no message to the next, so that has an empty one.
func mailboxAfter(before layout.Task) layout.Mailbox {
	ended := before.Exists() && !before.Watched()
	if ended || !before.MayHaveSignals() {
		return layout.NewMailbox()
	}
	return before.Workflow.Mailbox
}
