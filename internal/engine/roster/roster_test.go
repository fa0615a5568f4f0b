package roster_test

import (
	"errors"
	"testing"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/roster"
)

// job describes the function of a job. Its former names go from the oldest.
func job(name, jobType string, formerly ...string) manifest.Function {
	return manifest.Function{Name: name, Trigger: manifest.Job, JobType: jobType, Formerly: formerly}
}

var (
	charge = job("Charge", "charge")
	ship   = job("Ship", "ship")
)

func admit(p *parttest.Process, function string) error {
	return p.Roster.Admit(p.Context(), p.Functions.ByName[function])
}

// take has an admitted process take a commit of Charge's, and returns the names of those that it may have replaced.
func take(p *parttest.Process, step string) []string {
	p.Helper()
	p.Must(admit(p, "Charge"))
	var names []string
	for _, former := range p.Roster.TakeStep(p.Functions.ByName["Charge"], step, false) {
		names = append(names, former.Name)
	}
	p.Pass(0)
	return names
}

func TestAdmittedAppAsksTheStoreNoMore(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		p.Must(admit(p, "Charge"))
		before := p.Link.Requests()
		p.Must(admit(p, "Charge"))
		if p.Link.Requests() != before {
			p.Errorf("a second admission made %d requests", p.Link.Requests()-before)
		}
	}, charge)
}

func TestAppWithNothingInCommonIsRefused(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		p.Must(admit(p, "Charge"))
		err := admit(p.Deploy(ship), "Ship")
		if err == nil {
			p.Fatal("another app was admitted")
		}
		foreign, err := p.Roster.IsForeign(p.Context(), manifest.SubscriptionName("Ship"))
		if err != nil || !foreign {
			p.Errorf("got %t and %v, want the other app's subscription to be known", foreign, err)
		}
		p.Must(admit(p.Deploy(charge), "Charge"))
	}, charge)
}

func TestRenameIsHeldUntilItIsDeclared(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		p.Must(admit(p, "Charge"))
		renamed := p.Deploy(job("Bill", "charge"), ship)
		p.Must(admit(renamed, "Ship"))
		err := admit(renamed, "Bill")
		if !errors.Is(err, roster.ErrHeld) {
			p.Fatalf("got %v, want the function held", err)
		}
		held, err := p.Roster.Held(p.Context())
		if err != nil || held["Bill"] == "" {
			p.Errorf("another instance reads %q and %v, want Bill's reason", held, err)
		}
		p.Must(admit(p.Deploy(job("Bill", "charge", "Charge"), ship), "Bill"))
	}, charge, ship)
}

func TestStepMayReplaceAnotherUntilOneBuildTakesBoth(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		take(p, "reserve")
		next := p.Deploy(charge)
		replaced := take(next, "hold")
		if len(replaced) != 1 || replaced[0] != "reserve" {
			p.Fatalf("a new step may replace %q, want reserve", replaced)
		}
		take(next, "reserve")
		replaced = take(p.Deploy(charge), "hold")
		if len(replaced) > 0 {
			p.Errorf("a step that one build took beside reserve may still replace %q", replaced)
		}
	}, charge)
}

func TestNoAppIsAdmittedDuringAnImport(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		begun := roster.Import{File: "checksum", Rows: 100}
		p.Must(begun.Record(p.Context(), p.DB))
		err := admit(p, "Charge")
		if err == nil {
			p.Error("an app was admitted to half of its rows")
		}
		found, err := roster.ImportInto(p.Context(), p.DB)
		if err != nil || found != begun {
			p.Errorf("got %+v and %v, want the import's progress untouched", found, err)
		}
	}, charge)
}
