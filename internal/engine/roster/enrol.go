package roster

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/pace"
)

// enrol returns the roster as this deployment leaves it, and why the deployment is refused, if it is.
func (r *Roster) enrol(stored record) (next record, refusal error) {
	if stored.Import.File != "" {
		return stored, errImporting
	}
	own := make([]manifest.Function, 0, len(r.functions.All))
	for _, fn := range r.functions.All {
		if !fn.BuiltIn {
			own = append(own, fn.Function)
		}
	}
	if len(own) == 0 {
		return stored, nil // It only stages events, as part of whichever app this is.
	}
	next = stored
	sameProgram := len(stored.Programs) == 0 || slices.Contains(stored.Programs, r.deployment.Program)
	lenient := r.deployment.Development && sameProgram
	if !r.continues(stored, own, sameProgram) {
		refusal = r.otherApp(stored)
		if !lenient {
			for _, fn := range own {
				next.Foreign = with(next.Foreign, fn.Name)
			}
			return next, refusal
		}
		r.log.Warn("outside development, this app would be refused", zap.Error(refusal))
	}

	next.Programs = with(stored.Programs, r.deployment.Program)
	next.Members = slices.Clone(stored.Members)
	next.Held = nil
	for i, m := range next.Members {
		next.Members[i].Retired = m.Retired || r.retires(m)
	}
	for _, fn := range own {
		i := slices.IndexFunc(next.Members, func(m member) bool { return lineage(m.Function) == lineage(fn) })
		if i >= 0 {
			next.Members[i].renew(fn)
			continue
		}
		why := r.suspicion(next.Members, own, fn)
		if why != "" && !lenient {
			next.hold(fn.Name, why)
			continue
		}
		if why != "" {
			r.log.Warn("outside development, this function would be "+ErrHeld.Error(), zap.String("function", fn.Name), zap.String("reason", why))
		}
		next.Members = append(next.Members, member{Function: fn, Since: time.Now(), Seen: time.Now()})
	}
	return next, nil
}

// renew notes that a member still runs, as fn. It changes nothing for a day unless
// the function has changed, so that most checks need not write.
func (m *member) renew(fn manifest.Function) {
	changed := m.Name != fn.Name || m.Retired || !reflect.DeepEqual(m.Filter, fn.Filter)
	if !changed && time.Since(m.Seen) <= pace.Day {
		return
	}
	m.Function = fn
	m.Seen = time.Now()
	m.Retired = false
}

func (rec *record) hold(function, why string) {
	if rec.Held == nil {
		rec.Held = map[string]string{}
	}
	rec.Held[function] = why
}

// continues reports whether the functions are a deployment of the roster's app. For
// a program that has run here, one function in common is enough. Another program
// needs most, since any two apps may both have a function such as Health.
func (r *Roster) continues(stored record, own []manifest.Function, sameProgram bool) bool {
	common := 0
	for _, m := range stored.Members {
		if r.retires(m) || slices.ContainsFunc(own, func(fn manifest.Function) bool { return shareAName(fn, m.Function) }) {
			common++
		}
	}
	return len(stored.Members) == 0 || sameProgram && common > 0 || 2*common > min(len(own), len(stored.Members))
}

func (r *Roster) otherApp(stored record) error {
	const most = 5
	var theirs []string
	for _, m := range stored.Members[:min(len(stored.Members), most)] {
		theirs = append(theirs, m.Name)
	}
	return fmt.Errorf("the table %q belongs to an app with other functions, such as %s. "+
		"If this is another app, set ONCEWARD_TABLE to a table of its own, or make it a guest with the --guest flag of onceward infra or dev. "+
		"If it is the same app, name each renamed function with runtime.Formerly, and each removed one with app.Retire",
		r.db.Table, strings.Join(theirs, ", "))
}

// suspicion says why a function that is new to the roster looks like one that has
// gone, and whose receipts may still matter. It returns "" if it does not.
func (r *Roster) suspicion(members []member, own []manifest.Function, fn manifest.Function) string {
	for _, m := range members {
		gone := !slices.ContainsFunc(own, func(fn manifest.Function) bool { return lineage(fn) == lineage(m.Function) })
		remembered := time.Since(m.Seen) < r.clock.Retention+pace.Day || m.Trigger == manifest.Job // A job keeps its receipts.
		if gone && remembered && !m.Retired && (sameInput(m.Function, fn) || shareAName(m.Function, fn)) {
			former := slices.DeleteFunc(names(m.Function), func(name string) bool { return name == fn.Name })
			return fmt.Sprintf(`it takes the place of %s without its receipts, so it would apply duplicates again. `+
				`If it was renamed, register it with runtime.Formerly("%s"). If it is a new function, call app.Retire(%q)`,
				lineage(m.Function), strings.Join(former, `", "`), lineage(m.Function))
		}
	}
	return ""
}

func (r *Roster) retires(m member) bool {
	return slices.ContainsFunc(names(m.Function), func(name string) bool { return slices.Contains(r.deployment.Retired, name) })
}

// sameInput reports whether some event, message, job or request would reach both functions.
func sameInput(a, b manifest.Function) bool {
	if a.Trigger != b.Trigger {
		return false
	}
	switch a.Trigger {
	case manifest.Event:
		return a.Filter.Overlaps(b.Filter)
	case manifest.Timer:
		return false // No tick is delivered to a function that came after it.
	}
	return a.JobType == b.JobType && a.Method == b.Method && a.Path == b.Path && a.Queue == b.Queue && strings.EqualFold(a.Source.Path, b.Source.Path)
}

func shareAName(a, b manifest.Function) bool {
	return a.Trigger == b.Trigger && slices.ContainsFunc(names(a), func(name string) bool { return slices.Contains(names(b), name) })
}

// names returns every name that a function has had, the oldest first.
func names(fn manifest.Function) []string { return slices.Concat(fn.Formerly, []string{fn.Name}) }

func lineage(fn manifest.Function) string {
	if len(fn.Formerly) > 0 {
		return fn.Formerly[0]
	}
	return fn.Name
}

// with returns the list with the name in it, and leaves the list itself as it is.
func with(list []string, name string) []string {
	if slices.Contains(list, name) {
		return list
	}
	return append(slices.Clip(list), name)
}
