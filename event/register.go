package event

import "github.com/onceward/onceward/internal/config/backbones"

// Opener builds a Publisher from the app's settings, which get returns by name.
// It does no I/O. Its errors name the setting and the fix, and never a secret.
// A Publisher that is also an io.Closer is closed when the app stops.
type Opener = func(get func(name string) string) (Publisher, error)

// Register makes a backbone available to ONCEWARD_BACKBONE under a lower-case
// name. A broker's package calls it from init. It panics if the name is taken.
func Register(name string, open Opener) {
	_, taken := backbones.Openers.LoadOrStore(name, open)
	if taken {
		panic("event: backbone " + name + " is registered twice")
	}
}
