package lint

import (
	"go/ast"
	"go/constant"
	"strings"
)

// argumentCheck checks what tail steps and declarations are given.
type argumentCheck struct {
	*index
	summaries *summariser
	findings  *findings
}

// checkSteps reports the tail steps that have two independent effects.
func (c argumentCheck) checkSteps(fn *function) {
	for call := range within[*ast.CallExpr](fn.body) {
		if frameworkRoles[c.calleeName(call)] != asTailStep {
			continue
		}
		step, _ := c.summaries.ofValue(call.Args[len(call.Args)-1])
		if step.Chain != nil {
			c.findings.report(call.Fun, chainedStep, "this tail step runs %s and then %s, which does not depend on it: "+
				"if one fails, the other is lost or hidden with it. Give each its own step, with its own cost", step.Chain[0], step.Chain[1])
		}
	}
}

// requiredTexts holds the message for each of the framework's parameters that must not be empty.
var requiredTexts = map[string]string{
	"cost":   `the step has no cost: whoever reads its failure in the log cannot tell what was lost. Say what a user would notice, as in "the sales chart misses one order"`,
	"reason": `the declaration has no reason, so the app will not start. Say why it holds, as in "every write is in one commit"`,
}

// requiredText returns the name of the framework's parameter that an argument is for, if it must not be empty.
func (c argumentCheck) requiredText(call *ast.CallExpr, i int) string {
	name := c.calleeName(call)
	if frameworkRoles[name] == asTailStep || strings.HasPrefix(name, "onceward/idempotency.") {
		params := c.callee(call).Signature().Params()
		if i < params.Len() && requiredTexts[params.At(i).Name()] != "" {
			return params.At(i).Name()
		}
	}
	return ""
}

// checkTexts reports empty costs and reasons, wherever they are written.
func (c argumentCheck) checkTexts(file *ast.File) {
	for call := range anywhere[*ast.CallExpr](file) {
		for i, arg := range call.Args {
			text := c.info.Types[arg].Value
			if text == nil || text.Kind() != constant.String || strings.TrimSpace(constant.StringVal(text)) != "" {
				continue
			}
			required := c.requiredText(call, i)
			if required != "" {
				c.findings.report(arg, emptyText, "%s", requiredTexts[required])
			}
		}
	}
}
