package oncetest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"
)

// tryFault plays the scenario with one fault, and judges how the app recovers from it.
func (x *explorer) tryFault(t *testing.T, tr trial) (run transcript, v verdict) {
	t.Helper()
	died, isDeath := tr.death()
	sameDeath, known := x.deaths.get(died)
	if isDeath && known && !tr.step.commits {
		return run, sameDeath
	}
	p := plan{settles: true, fault: tr.fault, at: tr.step.id}
	run = play(t, x.version, x.scenario, p, x.earlier)
	if run.struck == nil {
		t.Skipf("this run did not come to the step %q of %s", tr.step.what, cmp.Or(tr.step.function, "Onceward's own background work"))
	}
	if run.converged {
		v, _ = x.earlier.passed.get(run.recovered)
	} else {
		problem := x.judge(t, run)
		if problem != "" {
			return run, verdict{problem: problem, advice: adviceFor(tr.fault, run, x.clean)}
		}
		v.stranded = run.outcome.held > x.clean.outcome.held
		if run.recovered != (state{}) {
			x.earlier.passed.put(run.recovered, v)
		}
	}
	wrong := x.judgeAnswer(t, p, run)
	if wrong.problem != "" {
		return run, wrong
	}
	if isDeath {
		x.deaths.put(died, v)
	}
	return run, v
}

// judge returns how a run breaks a promise, or "".
//
// Recovery takes time and can reorder work, which may rightly change what follows:
// a rate limit has lapsed, or another job got in first. So a run also passes if it
// ends like a run with no fault that is just as slow, and stops at the same action.
func (x *explorer) judge(t *testing.T, run transcript) (problem string) {
	t.Helper()
	if run.stuck != "" {
		return run.stuck
	}
	cutShort := run.stopAt != 0 && run.stopAt < len(x.clean.spans)
	if !cutShort {
		problem = x.standard.judge(run)
		if problem == "" {
			return ""
		}
	}
	for _, before := range slices.Compact([]time.Duration{0, x.delay(run)}) {
		for _, s := range x.reference(t, plan{slowed: run.struckIn, before: before, until: run.spans[run.struckIn-1].to, stopAt: run.stopAt}) {
			found := s.judge(run)
			if found == "" {
				return ""
			}
			problem = cmp.Or(problem, found)
		}
	}
	return problem
}

// delay returns how much longer the action with the fault took than it does in the clean run.
func (x *explorer) delay(run transcript) time.Duration {
	took := func(spans []timeSpan) time.Duration {
		if run.struckIn > len(spans) {
			return 0
		}
		return spans[run.struckIn-1].to - spans[run.struckIn-1].from
	}
	return max(took(run.spans)-took(x.clean.spans), 0)
}

// judgeAnswer looks for an HTTP answer that comes from a discarded run of a closure.
//
// A conflict only takes time, so it must not otherwise change the answer. A retry may rightly
// answer differently from the first try. But its closure's run is discarded, so
// the answer must be the same whether that run sees the new rows or the old ones.
func (x *explorer) judgeAnswer(t *testing.T, p plan, run transcript) verdict {
	t.Helper()
	if !run.struck.commits || run.struck.call.content == "" || p.fault != rerun && p.fault != deathAfter {
		return verdict{}
	}
	action := run.struckIn
	got := run.answerTo(action)
	clean := x.clean.answerTo(action)
	if x.answers.differs(got, clean) == "" {
		return verdict{}
	}
	answerIn := func(p plan) outcome {
		p.stopAt = action + 1
		return outcome{facts: x.play(t, p).answerTo(action)}
	}
	var problem string
	if p.fault == deathAfter {
		p.rewind = true
		problem = x.answers.differs(got, answerIn(p).facts)
	} else {
		p.stall = max(x.delay(run), time.Nanosecond)
		late := answerIn(plan{slowed: action, before: p.stall, shift: clockShift})
		slow := answerIn(p)
		problem = newStandard(x.ignored, outcome{facts: clean}, late, slow).differs(got, clean)
	}
	return verdict{problem: problem, advice: fmt.Sprintf(capturedAnswer, run.struck.commit)}
}

func (a answer) fact() fact {
	return fact{
		group: group{reply, strconv.Itoa(a.action)}, label: "to the request",
		fields: flatten([]field{{"(status)", strconv.Itoa(a.status)}}, "", a.body),
	}
}

func (run transcript) answerFacts() (facts []fact) {
	for _, a := range run.answers {
		facts = append(facts, a.fact())
	}
	return facts
}

// answerTo returns the answer to an action, or nothing if that was not a request.
func (run transcript) answerTo(action int) []fact {
	i := slices.IndexFunc(run.answers, func(a answer) bool { return a.action == action })
	if i >= 0 {
		return []fact{run.answers[i].fact()}
	}
	return nil
}
