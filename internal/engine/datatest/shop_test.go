package datatest_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/runtime"
)

// This file is an app that puts a customer's address through every feature that stores something.

const (
	customers onceward.Table = "customers"
	billing   onceward.Table = "billing"

	joined    onceward.EventType[person] = "joined"
	welcomed  onceward.EventType[person] = "welcomed"
	moved     onceward.EventType[person] = "moved"
	garbled   onceward.EventType[person] = "garbled"
	left      onceward.EventType[person] = "left"
	forgotten onceward.EventType[string] = "forgotten"

	remind  onceward.JobType[person]          = "remind"
	refuse  onceward.JobType[person]          = "refuse"
	onboard onceward.Workflow[person, person] = "onboard"
	verify  onceward.Workflow[person, person] = "verify"
	bill    onceward.Workflow[string, string] = "bill"
	answer  onceward.Signal[person]           = "answer"
	stage   onceward.Progress[person]         = "stage"
)

type person struct {
	ID      string `json:"id"`
	Address string `json:"address"`
	Padding string `json:"padding,omitempty"`
}

var (
	ada = person{ID: "cust-1", Address: "ada@example.com"}
	bo  = person{ID: "cust-10", Address: "bo@example.org"}
)

// large returns the person as more than fits one column.
func (p person) large() person {
	p.Padding = strings.Repeat(p.Address+" ", 70_000/len(p.Address))
	return p
}

func (p person) home() onceward.Partition { return customers.Partition(p.ID) }

func (p person) failure() error { return onceward.Reject(fmt.Errorf("nobody lives at %s", p.Address)) }

func echo(p person) func(context.Context, string) (person, error) {
	return func(context.Context, string) (person, error) { return p, nil }
}

func commit(ctx context.Context, p onceward.Partition, name string, stage func(*onceward.Tx)) error {
	_, err := onceward.Commit(ctx, p, name, func(tx *onceward.Tx) error {
		stage(tx)
		return nil
	})
	return err
}

func newShop() *runtime.App { return shopThatBillsIn(0) }

func shopThatBillsIn(due time.Duration) *runtime.App {
	app := runtime.New()
	receipt := idempotency.Receipt("commits")
	runtime.OnEvent(app, "Join", joined, receipt, join)
	runtime.OnEvent(app, "Welcome", welcomed, receipt, move)
	runtime.OnEvent(app, "Garble", garbled, receipt, func(_ context.Context, e onceward.Event[person]) error { return e.Data.failure() })
	runtime.OnEvent(app, "Move", moved, receipt, move)
	runtime.OnEventHub(app, "Meter", "readings", receipt, move)
	runtime.OnEvent(app, "Leave", left, receipt, func(ctx context.Context, e onceward.Event[person]) error {
		return commit(ctx, e.Data.home(), "leave", func(tx *onceward.Tx) {
			e.Data.home().Erase(tx, e.Data.Address)
			forgotten.Publish(tx, e.Data.ID)
		})
	})
	runtime.OnEvent(app, "Tell", forgotten, receipt, func(context.Context, onceward.Event[string]) error { return onceward.Snooze(time.Hour) })
	runtime.OnJob(app, "Remind", remind, idempotency.Leased("nothing"), func(context.Context, onceward.Job[person]) error { return nil })
	runtime.OnJob(app, "Refuse", refuse, idempotency.Leased("nothing"), func(ctx context.Context, job onceward.Job[person]) error {
		_, _ = onceward.Once(ctx, "strand", func(context.Context, string) (int, error) { return 0, errors.New("no reply about " + job.Data.Address) })
		return job.Data.failure()
	})
	runtime.OnWorkflow(app, "Onboard", onboard, onboarding)
	runtime.OnWorkflow(app, "Verify", verify, func(ctx context.Context, job onceward.Job[person]) (person, error) {
		return onceward.Step(ctx, "ask", echo(job.Data.large()))
	})
	runtime.OnWorkflow(app, "Bill", bill, func(ctx context.Context, job onceward.Job[string]) (string, error) {
		return billOne(ctx, job.Data, due)
	})
	runtime.OnHTTP(app, "Rename", "PUT /api/customers/{id}", receipt, rename)
	return app
}

func join(ctx context.Context, e onceward.Event[person]) error {
	p := e.Data
	err := commit(ctx, p.home(), "join", func(tx *onceward.Tx) {
		tx.Put("profile", p)
		tx.Put("by/"+p.Address, p)
		remind.Schedule(tx, time.Now().AddDate(1, 0, 0), p.large())
		remind.Start(tx, "for "+p.Address, p, onceward.At(time.Now().AddDate(1, 0, 0)))
		remind.Start(tx, "daily", p, onceward.Recur(onceward.Recurrence{Schedule: "0 0 1 1 *"}))
		remind.Start(tx, "later", p, onceward.Debounce(time.Hour, time.Hour))
		remind.Schedule(tx, time.Now(), p)
		refuse.Schedule(tx, time.Now(), p)
		onboard.Start(tx, "onboard", p)
		answer.Send(tx, p.home(), "onboard", p)
		answer.Send(tx, p.home(), "nobody", p.large())
		welcomed.Publish(tx, p)
	})
	if err != nil {
		return err
	}
	_, _, err = onceward.CommitResult(ctx, p.home(), "greet", func(tx *onceward.Tx) (person, error) { return p, add(tx, "greetings", 1) })
	if err != nil {
		return err
	}
	_, err = onceward.Commit(ctx, p.home(), "refused", func(*onceward.Tx) error { return errors.New("not for " + p.Address) })
	if err == nil {
		return errors.New("the refusal was lost")
	}
	_, err = onceward.Once(ctx, "small", echo(p))
	if err != nil {
		return err
	}
	_, err = onceward.Once(ctx, "large", echo(p.large()))
	if err != nil {
		return err
	}
	return commit(ctx, billing.Partition("run"), "bill", func(tx *onceward.Tx) { bill.Start(tx, onceward.StableID(ctx, "bill"), p.ID) })
}

// move is rejected by its commit, so it leaves no receipt in the partition.
func move(ctx context.Context, e onceward.Event[person]) error {
	_, err := onceward.Once(ctx, "look up", echo(e.Data))
	if err != nil {
		return err
	}
	_, err = onceward.Commit(ctx, e.Data.home(), "move", func(*onceward.Tx) error { return e.Data.failure() })
	return err
}

func onboarding(ctx context.Context, job onceward.Job[person]) (person, error) {
	var profile person
	err := job.Partition.Get(ctx, "profile", &profile)
	if err != nil {
		return profile, err
	}
	_, err = onceward.Once(ctx, "mail", echo(profile))
	if err != nil {
		return profile, err
	}
	_, err = verify.Call(ctx, "verify", profile)
	if err != nil {
		return profile, err
	}
	_, err = answer.Await(ctx, "first", time.Hour)
	if err != nil {
		return profile, err
	}
	stage.Report(ctx, profile)
	return answer.Await(ctx, "second", 1000*time.Hour)
}

// billOne is a workflow of another partition, which reads in the customer's and takes a step there.
func billOne(ctx context.Context, customer string, due time.Duration) (string, error) {
	var profile person
	err := customers.Partition(customer).Get(ctx, "profile", &profile)
	if err != nil {
		return "", err
	}
	for _, err := range profile.home().Scan(ctx, onceward.Range{Prefix: "by/" + profile.Address}, &profile) {
		if err != nil {
			return "", err
		}
	}
	_, _, err = onceward.CommitResult(ctx, customers.Partition(customer), "invoice", func(tx *onceward.Tx) (p person, _ error) {
		err := errors.Join(tx.Get("profile", &p), add(tx, "invoices", 1))
		p.Padding = strings.Repeat(p.Address+" ", 5000)
		return p, err
	})
	if err != nil {
		return "", err
	}
	return "billed", onceward.Sleep(ctx, "due", due)
}

func rename(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	body, err := io.ReadAll(r.Body)
	p := person{ID: r.PathValue("id"), Address: string(body)}
	if err == nil {
		err = commit(ctx, p.home(), "rename", func(tx *onceward.Tx) { tx.Put("name", p) })
	}
	if err == nil {
		_, err = onceward.Once(ctx, "confirm", echo(p))
	}
	if err != nil {
		http.Error(w, "try again", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, strings.Repeat(p.Address, 2_000_000/len(p.Address))) // an answer of several parts
}

func joining(p person) string { return cloudEvent("join "+p.ID, joined, p) }

func (s *site) rename(p person) *httptest.ResponseRecorder {
	return s.call("PUT", "/api/customers/"+p.ID, "rename "+p.ID, p.Address)
}

// deadLetters has the app read a file of dead letters, and archive it.
func (s *site) deadLetters(name string, events ...string) {
	for i := range events {
		events[i] = fmt.Sprintf(`{"deadletterreason":"MaxDeliveryAttemptsExceeded","publishtime":%q,%s`, time.Now().Format(time.RFC3339), events[i][1:])
	}
	must(s, s.on.Blobs.Put(s.Context(), manifest.DeadLetterContainer, name, strings.NewReader("["+strings.Join(events, ",\n")+"]")))
	s.deliver(manifest.DeadLettersFunction, fmt.Sprintf(`{"specversion":"1.0","id":%q,"source":"/account","type":%q,"subject":%q,"data":{}}`,
		name, manifest.BlobCreatedType, manifest.BlobSubject(manifest.DeadLetterContainer, name)))
}

// meter sends a message whose key is the address. It fails, and so holds that key.
func (s *site) meter(p person, sequence int64) {
	fn, _ := s.Manifest.Find("Meter")
	message := trigger.Message{ID: fmt.Sprint(sequence), Sequence: sequence, Time: s.began, Body: fmt.Appendf(nil, `{"id":%q,"address":%q}`, p.ID, p.Address)}
	message.Headers.Key = p.Address
	body := trigger.Of(fn).Write(fn, message)
	reply := httptest.NewRecorder()
	s.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/Meter", bytes.NewReader(body)))
	wantText(s, "the hub's answer", fmt.Sprint(reply.Code), "200")
}

// useEverything returns once the app is at rest.
func (s *site) useEverything(people ...person) {
	var letters []string
	for i, p := range people {
		s.deliver("Join", joining(p))
		wantText(s, "the first answer", fmt.Sprint(s.rename(p).Code), "200")
		s.meter(p, int64(i+1))
		letters = append(letters, joining(p), cloudEvent("move "+p.ID, moved, p))
	}
	s.deadLetters("both.json", letters...)
	s.deadLetters("one.json", joining(people[0]))
	s.until("the app to come to rest", func() bool {
		states := map[string]int{}
		for _, row := range everyRow(s, s.on.Store, "customers", "billing", "onceward") {
			switch {
			case strings.HasPrefix(row.Key, layout.OutboxPrefix) && !row.Columns["tombstone"].Bool():
				return false
			case strings.HasPrefix(row.Key, layout.AttentionPrefix):
				states["listed"]++
			case strings.HasPrefix(row.Key, layout.TaskPrefix):
				states[row.Columns["function"].Text()+" "+row.Columns["state"].Text()+" "+row.Columns["outcome"].Text()]++
			case strings.Contains(row.Columns["step"].Text(), `"second"`):
				states["waiting"]++
			case row.Columns["parts"].Int() > 0:
				states["answered"]++
			}
		}
		n := len(people)
		return states["listed"] == 5*n && states["waiting"] == n && states["answered"] == n && states["Onboard pending snoozed"] == n &&
			states["Bill done applied"] == n && states["Join done duplicate"] == n && states["Remind done applied"] == n
	})
}

// spellings returns text as it is, and what it looks like at each of the three offsets in base64.
func spellings(text string) []string {
	all := []string{text}
	for offset := range 3 {
		encoded := base64.RawStdEncoding.EncodeToString([]byte(strings.Repeat(" ", offset) + text))
		all = append(all, encoded[4:len(encoded)-2])
	}
	return all
}

// placesOf returns the name of every row and blob that holds the text, in its keys or anywhere else.
func (s *site) placesOf(text string) []string {
	var places []string
	search := func(name, content string) {
		if slices.ContainsFunc(spellings(text), func(spelt string) bool { return strings.Contains(name+content, spelt) }) {
			places = append(places, name)
		}
	}
	for name, row := range everyRow(s, s.on.Store, "customers", "billing", "onceward") {
		var content strings.Builder
		for value := range maps.Values(row.Columns) {
			content.WriteString(value.Text())
		}
		search(name, content.String())
	}
	for _, container := range []string{manifest.DeadLetterContainer, manifest.ArchiveContainer} {
		page, err := s.on.Blobs.List(s.Context(), container, blobs.Query{})
		if !errors.Is(err, blobs.ErrNoContainer) {
			must(s, err)
		}
		for _, blob := range page.Blobs {
			search(container+"/"+blob.Name, s.blob(container, blob.Name))
		}
	}
	return places
}

func (s *site) blob(container, name string) string {
	file, _, err := s.on.Blobs.Open(s.Context(), container, name)
	must(s, err)
	defer file.Close()
	content, err := io.ReadAll(file)
	must(s, err)
	return string(content)
}
