package invocation

var ErrAbandoned = errAbandoned
