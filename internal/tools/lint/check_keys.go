package lint

// keyCheck reports the steps whose partition or name differs from one delivery to the next.
type keyCheck struct {
	summaries *summariser
	fixes     fixer
	findings  *findings
}

func (c keyCheck) run(fn *function) {
	if fn.parent != nil {
		return // A literal's steps are traced as part of the function around it.
	}
	for _, step := range traceKeys(c.summaries, fn, fn) {
		for _, s := range step.name.sources {
			if s.Call != "" && s.Outside == "" && !s.OnResume {
				c.findings.report(step.call.Fun, unstableName, "this step's name comes from %s: the next run gives it another, and takes the step again. "+
					"Make the name from constants, the data, or an earlier step's result", brief(s.Call))
			}
		}
		for _, s := range step.partition.sources {
			if s.Call != "" && !s.OnResume {
				c.reportPartition(step, s)
			}
		}
	}
}

func (c keyCheck) reportPartition(step tracedStep, from source) {
	if from.Outside != "" {
		c.findings.report(step.call.Fun, unstablePartition, "this commit's partition is read from %s (%s): if that changes before a redelivery, the redelivery "+
			"misses the receipt and writes again. Take the key from the event, or store it first with onceward.CommitResult and use the result", from.Outside, brief(from.Call))
		return
	}
	stableID := c.fixes.stableIDFix(step.partition.culprit, from)
	c.findings.reportWithFix(step.call.Fun, unstablePartition, stableID, "this commit's partition comes from %s: a redelivery picks another, "+
		"misses the receipt and writes again. Take the key from the event, or from onceward.StableID", brief(from.Call))
}
