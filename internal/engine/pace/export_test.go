package pace

var ErrOverloaded = errOverloaded
