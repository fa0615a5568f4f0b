package app

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/host/route"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
)

// This file decides which function, if any, a request may run.

var errNotProxied = errors.New("the Functions host did not proxy this request, so the function did not run: HTTP functions need version " +
	wire.ProxyingHost + " or later of the host, and the host.json that onceward build writes")

// ServeHTTP answers the Functions host.
func (in *Instance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Whatever its path, a request from outside is never taken for a trigger's, which nothing authenticates.
	if route.IsUnder(r.URL.Path) || wire.Proxied(r.Header) {
		in.serveCaller(w, r)
		return
	}
	name := strings.TrimPrefix(r.URL.Path, "/")
	fn := in.triggers[strings.TrimSuffix(name, trigger.RescueSuffix)]
	switch {
	case fn != nil && r.Method == http.MethodPost:
		in.serveTrigger(w, r, fn)
	case in.endpoints[name] != nil: // A host that cannot proxy wraps the request in an envelope.
		in.refuseUnproxied(w, r, name)
	case name == "":
		w.WriteHeader(http.StatusOK) // This is the host's readiness probe.
	default:
		wire.Fail(w, http.StatusNotFound, "the app has no such function: if it was just added or renamed, build again")
	}
}

// serveCaller runs the HTTP function whose key the host has checked.
func (in *Instance) serveCaller(w http.ResponseWriter, r *http.Request) {
	name, routed, found := in.routes.Find(r)
	if !found {
		wire.Fail(w, http.StatusNotFound, "no function has this method and path")
		return
	}
	// A host that forwards resolves the path again after it has checked the key, so it may have chosen another function.
	if r.Header.Get(wire.HostVersionHeader) != "" && !wire.ProxiedByHost(r.Header) {
		in.refuseUnproxied(w, r, name)
		return
	}
	routed.Host = cmp.Or(r.Header.Get(wire.CallersHostHeader), r.Host)
	in.endpoints[name].ServeHTTP(w, routed)
}

func (in *Instance) refuseUnproxied(w http.ResponseWriter, r *http.Request, function string) {
	newCall(r, in.console.Logger()).Log.Error("request refused", zap.String("function", function),
		zap.String("hostVersion", r.Header.Get(wire.HostVersionHeader)), zap.Error(errNotProxied))
	wire.Fail(w, http.StatusInternalServerError, errNotProxied.Error())
}
