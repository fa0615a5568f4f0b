package dashboard

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// resolve takes a result in two turns. The first only shows what the handler would get, and
// the form then carries the text that was shown. If that has been edited since, it is shown again.
func resolve(ctx context.Context, o *operator.Operator, form *submission) (string, error) {
	answer := form.Get("happened")
	if answer != "yes" && answer != "no" {
		return "", errors.New("the form does not say whether it happened")
	}
	result := strings.TrimSpace(form.Get("result"))
	decision := operator.Decision{
		Happened: answer == "yes", Result: []byte(result), Revision: form.Get("revision"),
		Correct: form.Has("correct"), Unchecked: form.Has("unchecked"), Zeros: form.Has("zeros"),
		DryRun: result != "" && result != strings.TrimSpace(form.Get("shown")),
	}
	resolved, err := o.Resolve(ctx, form.Get("id"), decision)
	bad, refused := errors.AsType[*operator.ResultError](err)
	switch {
	case refused:
		return "", refusal{error: err, field: "result", offer: wayPast(bad), preview: bad.Whole}
	case err != nil:
		return "", err
	case decision.DryRun:
		return "", refusal{error: errors.New("nothing is recorded until you confirm it"), field: "result", preview: resolved.Result}
	}
	return fmt.Sprintf("It is %s. %s", resolved.Outcome, resolved.Next), nil
}

// wayPast returns what a person may accept so that a refused result is taken, or nil.
func wayPast(bad *operator.ResultError) *offer {
	switch {
	case bad.Misfit:
		return &offer{Label: "The type has changed since this shape was recorded: take the result as it is", Accept: "unchecked"}
	case bad.Whole != nil:
		return &offer{Label: "The zeros are right: record them", Accept: "zeros"}
	}
	return nil
}
