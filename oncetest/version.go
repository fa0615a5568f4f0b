package oncetest

import (
	"sync"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/local/front"
	"github.com/onceward/onceward/runtime"
)

// version is one build of the app. The runs of an exploration share it.
type version struct {
	newApp func() *runtime.App

	once     sync.Once // sets the fields below
	manifest manifest.Manifest
	router   *front.Router // the host's
	err      error
}

// start returns the app of a new process. The first is asked to describe itself, as it would be by a build.
func (v *version) start() (*runtime.App, error) {
	a := v.newApp()
	v.once.Do(func() { v.err = v.learn(a) })
	return a, v.err
}

func (v *version) learn(a *runtime.App) (err error) {
	v.manifest, err = manifest.Of(a)
	if err != nil {
		return err
	}
	v.router, err = front.For(v.manifest.Functions)
	return err
}
