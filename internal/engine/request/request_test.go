package request_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/request"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

var (
	pay     = manifest.Function{Name: "Pay", Trigger: manifest.HTTP, Declaration: "Receipt"}
	payment = request.Request{Path: "/api/pay", Key: "key", Credentials: "token", Headers: "headers", Content: "ten", Fingerprint: "10"}
)

// begin begins a try, which lasts until the test ends it or is over.
func begin(p *parttest.Process, r request.Request) (*request.Try, error) {
	ctx, cancel := context.WithTimeout(p.Context(), time.Minute)
	defer cancel()
	try, err := request.New(p.DB, p.Wakeups, p.Tasks, p.Background, p.Call.Log).Begin(ctx, p.Functions.ByName[pay.Name], r)
	if err == nil && !try.Work().Answered {
		p.Cleanup(try.Release)
	}
	return try, err
}

// claim begins a try that must get to run its handler.
func claim(p *parttest.Process, r request.Request) *request.Try {
	p.Helper()
	try, err := begin(p, r)
	p.Must(err)
	if try.Work().Answered {
		p.Fatal("the request has been answered")
	}
	return try
}

func TestRetryGetsTheFirstAnswer(t *testing.T) {
	for _, answer := range [][]byte{[]byte("paid"), bytes.Repeat([]byte("in several parts "), 150_000)} {
		parttest.Run(t, func(p *parttest.Process) {
			claim(p, payment).Keep(answer)
			retry, err := begin(p.Deploy(pay), payment)
			p.Must(err)
			kept, err := retry.Answer(p.Context())
			if !retry.Work().Answered || err != nil || !bytes.Equal(kept, answer) {
				p.Errorf("got %d bytes of %d, and %v", len(kept), len(answer), err)
			}
		}, pay)
	}
}

func TestKeyIsRefusedToAnotherRequest(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		claim(p, payment).Release()
		for want, change := range map[error]func(*request.Request){
			request.ErrOtherCaller:  func(r *request.Request) { r.Credentials = "another token" },
			request.ErrOtherHeaders: func(r *request.Request) { r.Headers = "other headers" },
			work.ErrIDReused: func(r *request.Request) {
				r.Content = "twenty"
				r.Fingerprint = "20"
			},
		} {
			other := payment
			change(&other)
			_, err := begin(p, other)
			if !errors.Is(err, want) {
				p.Errorf("got %v, want %v", err, want)
			}
		}
	}, pay)
}

func TestForgottenKeyIsFreeForAnyRequest(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		claim(p, payment).Forget()
		mended := payment
		mended.Credentials = "a fresh token"
		claim(p, mended)
	}, pay)
}

func TestClaimHoldsOnlyWhileItIsRenewed(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		first := claim(p, payment)
		other := p.Deploy(pay)
		p.Pass(time.Minute)
		_, err := begin(other, payment)
		if !errors.Is(err, request.ErrRunning) {
			p.Fatalf("beside a try that is running, got %v", err)
		}

		p.Link.Break(func(store.Partition, []store.Op) parttest.Fault { return parttest.Dropped })
		second := claim(other, payment)
		if second.Attempt() != work.Counted(2) || !slices.Equal(second.Work().Identity, first.Work().Identity) {
			p.Errorf("the second try is %+v, under %q", second.Attempt(), second.Work().Identity)
		}
	}, pay)
}

func TestRenewalOutlastsALostReplyAndEndsWithTheClaim(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		claim(p, payment)
		other := p.Deploy(pay)
		p.Link.Break(func(store.Partition, []store.Op) parttest.Fault { return parttest.ReplyLost })
		p.Pass(10 * time.Second)
		p.Link.Break(nil)
		_, err := begin(other, payment)
		if !errors.Is(err, request.ErrRunning) {
			p.Fatalf("beside a try whose renewals lost their replies, got %v", err)
		}

		p.Link.Break(func(store.Partition, []store.Op) parttest.Fault { return parttest.Dropped })
		claim(other, payment)
		p.Link.Break(nil)
		p.Pass(time.Minute)
		before := p.Link.Requests()
		p.Pass(time.Minute)
		if p.Link.Requests() != before {
			p.Errorf("a try that was taken over made %d more requests", p.Link.Requests()-before)
		}
	}, pay)
}

func TestClaimThatLosesItsReplyKnowsItself(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		p.Link.Break(func(store.Partition, []store.Op) parttest.Fault { return parttest.ReplyLost })
		try := claim(p, payment)
		if try.Attempt() != work.Counted(1) {
			p.Errorf("the try is %+v", try.Attempt())
		}
	}, pay)
}

func TestNamedCallersShareAKeyButNoIdentity(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		identityOf := func(caller string) []string {
			named := payment
			named.NamedBy = "function"
			named.Caller = caller
			try := claim(p, named)
			try.Release()
			return try.Work().Identity
		}
		ada := identityOf("ada")
		bob := identityOf("bob")
		if slices.Equal(ada, bob) || !slices.Equal(identityOf("ada"), ada) || !slices.Equal(identityOf("bob"), bob) {
			p.Errorf("the callers began under %q and %q, and must keep those apart", ada, bob)
		}
	}, pay)
}
