package manifest

// JobDueFilter is the subscription of a function that runs tasks.
func JobDueFilter(function string) Filter {
	return Filter{Types: []string{JobDueType}, SubjectPrefix: "/jobs/" + function + "/"}
}
