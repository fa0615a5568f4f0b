package simulation

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/runtime"
)

var errDead = errors.New("the process has died")

// process is one life of an instance. A goroutine cannot be stopped from outside, so a process that
// is dead or frozen runs on until it next touches the world, and is held there by awake.
type process struct {
	w       *world
	name    string
	slot    int
	release int
	skew    skew
	renamed map[string]string // the names that its release has given to functions, by their first

	// The world's mutex guards the rest.
	handler     http.Handler // nil for a worker
	shutDown    func(context.Context) error
	dead        bool
	frozenUntil time.Duration
	cutUntil    time.Duration // until when it cannot reach the store
	troubles    []trouble
	open        int        // the host's requests
	stirred     *sync.Cond // is told when a request opens, and when the process dies
	connection  context.Context
	disconnect  context.CancelFunc
}

// trouble is a time for which a process was frozen, or was kept from the store.
type trouble struct {
	from, until time.Duration
	frozen      bool
}

func (w *world) newApp(p *process) *runtime.App {
	app := runtime.New()
	app.KeepReceipts(retentionDays)
	for _, f := range w.features {
		f.register(app, p)
	}
	return app
}

// rename returns the name and the options of a function that every release after the first calls something else.
func (p *process) rename(first, later string) (string, []runtime.Option) {
	if p.release == 0 {
		return first, nil
	}
	p.renamed[first] = later
	return later, []runtime.Option{runtime.Formerly(first)}
}

// start gives an instance a new process, which runs the latest release.
func (w *world) start(slot int) {
	p := &process{w: w, slot: slot, release: int(w.release.Load()), renamed: map[string]string{}, stirred: sync.NewCond(&w.mu)}
	p.connection, p.disconnect = context.WithCancel(context.Background())
	p.skew = skew(w.luck.roll("clock").between(-w.skew, w.skew).Truncate(time.Millisecond))
	app := w.newApp(p)
	app.Configure(p.config())

	w.mu.Lock()
	defer w.mu.Unlock()
	if w.isOver() {
		return
	}
	w.processes = append(w.processes, p)
	w.slots[slot] = p
	p.name = fmt.Sprint("p", len(w.processes))
	p.tell("starts as instance %d, with release %d and its clock ahead by %s", slot, p.release, time.Duration(p.skew))
	if w.hosting == workers && slot > 0 {
		go p.work(app)
		return
	}
	handler, err := app.Open()
	if err != nil {
		panic(err)
	}
	p.handler = handler
	p.shutDown = handler.Close
}

func (p *process) config() runtime.Config {
	values := map[string]string{settings.LogLevel: "warn"}
	if p.w.hosting == consumption {
		values["WEBSITE_SKU"] = "FlexConsumption"
	}
	c := runtime.Config{Store: client{p.w, p, p.skew}.store(), Blobs: p.w.blobs, Settings: settings.From(values), Stdout: io.Discard, Stderr: console{p}}
	if p.w.hosting == native || p.w.hosting == workers {
		c.Native = true
	} else {
		c.Backbones = map[string]event.Publisher{"eventgrid": publisher{p}}
	}
	return c
}

// work runs the app with no host.
func (p *process) work(app *runtime.App) {
	worker, err := app.Start(context.Background())
	if err != nil {
		p.crash()
		return
	}
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	p.shutDown = worker.Close
	if p.dead {
		go p.silence(worker.Close)
	}
}

func (p *process) tell(format string, args ...any) { p.w.story.tell(p.name, format, args...) }

// awake waits while the process is frozen, whatever its contexts say. If the process is dead,
// it waits for the end of the test, and then reports false.
func (p *process) awake() bool {
	w := p.w
	for {
		w.mu.Lock()
		for w.hosting == consumption && p.open == 0 && !p.dead && !w.resting.Load() {
			p.troubles = append(p.troubles, trouble{from: w.now(), until: forever, frozen: true})
			i := len(p.troubles) - 1
			p.stirred.Wait()
			p.troubles[i].until = w.now()
		}
		dead := p.dead
		frozenFor := p.frozenUntil - w.now()
		w.mu.Unlock()
		if dead {
			<-w.over
			return false
		}
		if frozenFor <= 0 {
			return true
		}
		time.Sleep(frozenFor)
	}
}

const forever = 1000 * 24 * time.Hour

func (p *process) isDead() bool {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	return p.dead
}

// die ends the process at once, and reports whether it was the latest of its instance.
func (p *process) die(how string) (latest bool) {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	if p.dead {
		return false
	}
	p.dead = true
	p.stirred.Broadcast()
	p.disconnect()
	p.w.story.announce(p.name, how)
	if p.shutDown != nil {
		go p.silence(p.shutDown)
	}
	return p.w.slots[p.slot] == p
}

// silence stops the alarms of a dead process, which can no longer reach anything.
func (p *process) silence(shutDown func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = shutDown(ctx)
}

// crash kills the process. The platform starts another a little later.
func (p *process) crash() {
	if p.die("DIES") {
		wait := p.w.luck.roll("restart").between(time.Second, 15*time.Second)
		p.w.disturb(wait)
		p.w.after(wait, func() { p.w.start(p.slot) })
	}
}

// stop gives the process half a minute to finish, as the platform does when it has been replaced.
func (p *process) stop() {
	const grace = 30 * time.Second
	p.w.disturb(grace)
	time.AfterFunc(grace, func() { p.die("is killed, having failed to stop in time") })
	leave := p.enter() // The platform lets a process run while it stops.
	defer leave()
	for p.openRequests() > 1 && !p.isDead() {
		time.Sleep(time.Second)
	}
	p.w.mu.Lock()
	shutDown := p.shutDown
	p.w.mu.Unlock()
	if shutDown != nil {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		defer cancel()
		_ = shutDown(ctx) // The sweep finishes what it leaves.
	}
	p.die("has stopped")
}

// enter counts a request of the host's as open, until leave is called.
func (p *process) enter() (leave func()) {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	p.open++
	p.stirred.Broadcast()
	return func() {
		p.w.mu.Lock()
		defer p.w.mu.Unlock()
		p.open--
	}
}

func (p *process) openRequests() int {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	return p.open
}

func (p *process) freeze(wait time.Duration) {
	p.w.disturb(wait)
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	now := p.w.now()
	p.frozenUntil = max(p.frozenUntil, now+wait)
	p.troubles = append(p.troubles, trouble{from: now, until: now + wait, frozen: true})
	p.w.story.announce(p.name, "FREEZES for %s", wait.Round(time.Millisecond))
}

// hangUp drops the host's open requests, and leaves the process running.
func (p *process) hangUp() {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	p.disconnect()
	p.connection, p.disconnect = context.WithCancel(context.Background())
	p.w.story.announce(p.name, "LOSES the host's connections")
}

// suffer records that the process is kept from the store, from now on.
func (p *process) suffer(wait time.Duration) {
	p.w.mu.Lock()
	defer p.w.mu.Unlock()
	p.troubles = append(p.troubles, trouble{from: p.w.now(), until: p.w.now() + wait})
}

// troubledSince adds up the time that the process has lost since then. The caller holds the world's mutex.
func (p *process) troubledSince(then time.Duration) (lost, frozen time.Duration) {
	for _, t := range p.troubles {
		overlap := max(min(t.until, p.w.now())-max(t.from, then), 0)
		lost += overlap
		if t.frozen {
			frozen += overlap
		}
	}
	return lost, frozen
}
