package layout

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// A signal is a row in a mailbox until it is taken, and never expires. A mailbox with
// signals in it always belongs to one unfinished task of the same partition: a workflow,
// a plan that will start one, or a Mailbag. A task that ends hands its mailbox on.
const signalPrefix = ReceiptPrefix + "s:" // The mailbox's address, ":", a hash of the signal's name, ":" and a number follow it.

// Mailbox is what a task's row knows of its signals.
type Mailbox struct {
	// Inbox gives the mailbox its address, together with the task's id.
	Inbox string `json:"inbox,omitzero"`
	// Address replaces that address, if the mailbox was another task's.
	Address string `json:"address,omitzero"`
	// Series is the id of the plan that started the workflow.
	Series string `json:"series,omitzero"`

	// Signals counts the signals that have been put in.
	Signals int `json:"signals,omitzero"`
	// Taken counts the signals that are known to have been taken out. More may have been.
	Taken int `json:"taken,omitzero"`
	// Listening means that a signal is to wake the workflow.
	Listening bool `json:"listening,omitzero"`
}

// NewMailbox returns an empty mailbox with an address of its own.
func NewMailbox() Mailbox { return Mailbox{Inbox: rand.Text()} }

// MayHaveSignals reports false if the task's mailbox is known to be empty.
func (t *Task) MayHaveSignals() bool { return t.Workflow.Signals > t.Workflow.Taken }

func (t *Task) address() string { return cmp.Or(t.Workflow.Address, Hash(t.Ref.ID, t.Workflow.Inbox)) }

// HandMailboxTo gives the task's mailbox to another, whose own must be empty, and leaves it a new one.
func (t *Task) HandMailboxTo(next *Task) {
	next.Workflow.Address = t.address()
	next.Workflow.Signals = t.Workflow.Signals
	next.Workflow.Taken = t.Workflow.Taken
	t.Workflow.Mailbox = NewMailbox()
}

// InboxPrefix starts the keys of all the signals in the task's mailbox.
func (t *Task) InboxPrefix() string { return signalPrefix + t.address() + ":" }

// SignalPrefix starts the keys of those of one name. They sort in the order of sending.
func (t *Task) SignalPrefix(name string) string { return t.InboxPrefix() + Hash(name) + ":" }

// SignalNumber returns the place of a signal's key among all those of its mailbox, counting from 1.
func SignalNumber(key string) int {
	number, _ := strconv.Atoi(key[strings.LastIndex(key, ":")+1:]) // It is 0 for no key.
	return number
}

// AddSignal counts a signal into the task's mailbox, and returns the rows that store it.
func (t *Task) AddSignal(m Message) (head store.Op, chunks []store.Op) {
	return t.addSignal(m.nameHash(), m)
}

// QueueSignal is AddSignal for a mailbox that is emptied in order, whatever the signals' names.
func (t *Task) QueueSignal(m Message) (head store.Op, chunks []store.Op) { return t.addSignal("", m) }

func (t *Task) addSignal(nameHash string, m Message) (head store.Op, chunks []store.Op) {
	t.Workflow.Signals++
	key := fmt.Sprintf("%s%s:%012d", t.InboxPrefix(), nameHash, t.Workflow.Signals)
	row := signalRow{At: time.Now(), Lasting: true, Name: m.Name, DataVersion: m.DataVersion}
	var body Body
	if len(m.Data) > MaxResultBytes {
		body, chunks = SplitBody(key, m.Data)
	} else {
		row.Result = m.Data
	}
	head = store.Op{Action: store.Insert, Key: key, Columns: body.In(Encode(&row))}
	return head, chunks
}

// lasts reports whether a row among the receipts is a signal that never expires.
func lasts(row store.Row) bool {
	_, lasting := row.Columns["lasting"]
	return lasting
}

// signalRow is a signal in a mailbox. Data that is too large for its column is the row's body.
type signalRow struct {
	At time.Time `json:"at"`
	// Lasting means that the row never expires, unlike the receipts among which it is kept.
	Lasting     bool   `json:"lasting,omitempty"`
	Name        string `json:"name,omitempty"`
	DataVersion string `json:"dataVersion,omitempty"`
	Result      []byte `json:"result,omitempty"`
}

// Message is what a signal says.
type Message struct {
	Name string `json:"name"`
	// NameHash is set if only a hash of the name was stored.
	NameHash    string         `json:"nameHash,omitempty"`
	DataVersion string         `json:"dataVersion,omitempty"`
	Data        jsontext.Value `json:"value,omitzero"`
}

func (m Message) nameHash() string { return cmp.Or(m.NameHash, Hash(m.Name)) }

// LoadMessage decodes a row of a mailbox, and reads the rest of a large one.
func LoadMessage(ctx context.Context, from store.Reader, p store.Partition, row store.Row) (Message, error) {
	stored, err := Decode[signalRow](row)
	if err != nil {
		return Message{}, err
	}
	m := Message{Name: stored.Name, DataVersion: stored.DataVersion, Data: stored.Result}
	if m.Name == "" {
		m.NameHash = earlierNameHash(row.Key)
	}
	if len(m.Data) == 0 {
		m.Data, err = BodyOf(row).Load(ctx, from, p, row.Key)
	}
	return m, err
}

// Recipient is the key that a signal was sent to.
type Recipient struct {
	Table     string `json:"table"`
	Partition string `json:"partition"`
	Key       string `json:"key"`
}

// Home returns the recipient's partition.
func (r Recipient) Home() store.Partition { return store.Partition{Table: r.Table, Key: r.Partition} }

// Recipient returns the key under which signals reach the task.
func (t *Task) Recipient() Recipient {
	return Recipient{
		Table:     t.Ref.Partition.Table,
		Partition: EscapeKey(UnescapeKey(t.Ref.Partition.Key)), // This is the spelling that a commit is given, whoever wrote the key.
		Key:       UnescapeKey(cmp.Or(t.Workflow.Series, t.Ref.ID)),
	}
}

// Signal is a message and its recipient. It is the payload of a LooseSignal.
type Signal struct {
	Recipient
	Message
}

// DecodeSignal reads the payload of a LooseSignal.
func DecodeSignal(payload []byte) (Signal, error) {
	var s Signal
	err := codec.Unmarshal(payload, &s)
	if err == nil && len(s.Data) == 0 {
		s.Data, err = earlierSignalData(payload)
	}
	return s, err
}

// NewLooseSignal returns a pending task that holds a signal which nothing will take. The
// task has its reason from the start, and so is quarantined in place of its first run.
func NewLooseSignal(ref TaskRef, s Signal, why string) (Task, error) {
	payload, err := codec.Marshal(s)
	loose := Task{
		Ref: ref, Kind: LooseSignal, State: Pending, Function: manifest.ReplayFunction, Type: Clip(s.Name),
		Created: time.Now(), Due: time.Now().Truncate(time.Microsecond),
		RunsPart: RunsPart{Reason: Clip(fmt.Sprintf("a signal for %.100q was not taken: %s", s.Key, why))},
	}
	loose.SetPayload(payload)
	return loose, err
}

// Label is the payload of a Mailbag.
type Label struct {
	Recipient
	// Untaken says why the signals are to be listed for a person. If it is empty, they are to be delivered.
	Untaken string `json:"untaken,omitempty"`
}

// NewMailbag returns a pending task with an empty mailbox.
func NewMailbag(ref TaskRef, label Label) Task {
	bag := Task{
		Ref: ref, Kind: Mailbag, State: Pending, Function: manifest.ReplayFunction, Instance: rand.Text(),
		Created: time.Now(), Due: time.Now().Truncate(time.Microsecond),
		RunsPart: RunsPart{Reason: Clip(label.Untaken)},
	}
	bag.Workflow.Mailbox = NewMailbox()
	payload, err := codec.Marshal(label)
	if err != nil {
		panic(err) // A label is only text.
	}
	bag.SetPayload(payload) // It is too small to have chunks.
	return bag
}

// BagSignals hands the mailbox of a task that is ending to a new Mailbag, which
// will list what is in it for a person. The two must be stored in one batch.
func (t *Task) BagSignals() Task {
	label := Label{Recipient: t.Recipient(), Untaken: "the workflow ended without taking it"}
	if t.Kind == Mailbag {
		label = t.label()
		label.Untaken = "it was stopped on its way"
	}
	bag := NewMailbag(TaskRef{Partition: t.Ref.Partition, ID: rand.Text()}, label)
	t.HandMailboxTo(&bag)
	return bag
}

// CarriesSignalsOut reports whether the task is a Mailbag that has yet to deliver its signals to another partition.
func (t *Task) CarriesSignalsOut() bool {
	return t.Kind == Mailbag && t.Watched() && t.label().Untaken == ""
}

func (t *Task) label() Label {
	var label Label
	_ = codec.Unmarshal(t.Body.inline.Bytes(), &label) // NewMailbag wrote it.
	return label
}
