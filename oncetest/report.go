package oncetest

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// finding is a fault that broke a promise.
type finding struct {
	test    string
	step    int
	culprit string
	story   []string
	advice  string // the cause and its fix, where the run shows them
}

// at words the first clause of a story.
func (f fault) at(step string) string {
	return map[fault]string{
		errorBefore:   "failed at ",
		lostReply:     "lost the reply to ",
		deathBefore:   "died before ",
		deathAfter:    "died after ",
		duplicate:     "a duplicate came before ",
		lateDuplicate: "passed ",
		rerun:         "met a conflict at ",
		race:          "was held before ",
		reorder:       "was late for ",
	}[f] + step
}

func trace(run transcript, f fault) string {
	var lines strings.Builder
	for _, s := range run.steps {
		fmt.Fprintf(&lines, "\n%3d  %s: %s", s.number, s.function, s.what)
		if s.item != "" {
			fmt.Fprintf(&lines, ", for item %q", s.item)
		}
		if s == run.struck {
			fmt.Fprintf(&lines, "   <- %s", f)
		}
	}
	return "the steps of this run:" + lines.String()
}

// shortest returns the finding that is easiest to follow: the earliest in which the fewest things happen.
func (x *explorer) shortest() finding {
	return slices.MinFunc(x.findings, func(a, b finding) int { return cmp.Compare(len(a.story), len(b.story)) })
}

func (x *explorer) failure() string {
	if len(x.findings) == 0 {
		return x.refusal
	}
	f := x.shortest()
	parts := strings.Split(f.test, "/")
	for i, part := range parts {
		parts[i] = "^" + strings.ReplaceAll(regexp.QuoteMeta(part), "'", ".") + "$"
	}
	message := fmt.Sprintf("a fault in %s, breaks a promise:\n\t%s\n", f.culprit, strings.Join(f.story, "; "))
	if f.advice != "" {
		message += f.advice + "\n"
	}
	message += fmt.Sprintf("To see its steps: go test -v -run '%s'", strings.Join(parts, "/"))
	if len(x.findings) > 1 {
		message += fmt.Sprintf("\nIt is the shortest of %d such stories.", len(x.findings))
	}
	return message
}
