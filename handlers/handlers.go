// Package handlers assembles the reference app, a chat back end. Each function
// is in a sub-package, and docs/contributing/reference-app.md describes them all.
package handlers

import (
	"github.com/onceward/onceward/handlers/chatapi"
	"github.com/onceward/onceward/handlers/internal/webpush"
	"github.com/onceward/onceward/handlers/processblobdeletion"
	"github.com/onceward/onceward/handlers/processnotification"
	"github.com/onceward/onceward/handlers/scheduledmessagejob"
	"github.com/onceward/onceward/runtime"
)

// NewApp returns the app for the settings that get looks up, such as os.Getenv.
func NewApp(get func(name string) string) (*runtime.App, error) {
	push, err := webpush.New(get)
	if err != nil {
		return nil, err
	}
	containers, err := processblobdeletion.Containers(get)
	if err != nil {
		return nil, err
	}
	app := runtime.New()
	chatapi.Register(app, push.Check)
	processnotification.Register(app, push)
	processblobdeletion.Register(app, containers)
	scheduledmessagejob.Register(app)
	return app, nil
}
