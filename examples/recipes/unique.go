package main

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// No two users have the same name.
const (
	Names      onceward.Table           = "names" // a partition for each name, with the row "owner"
	Users      onceward.Table           = "users"
	CreateUser onceward.JobType[Signup] = "user.create"
)

// Signup is a user, and the name that is theirs.
type Signup struct {
	User string `json:"user"`
	Name string `json:"name"`
}

func registerUnique(app *runtime.App) {
	runtime.OnJob(app, "CreateUser", CreateUser, idempotency.Receipt("one commit"), createUser)
	runtime.OnHTTP(app, "SignUp", "POST /api/names/{name}", idempotency.Receipt("one commit"), func(w http.ResponseWriter, r *http.Request) {
		signup, err := signUp(r.Context(), r.PathValue("name"))
		if errors.Is(err, errTaken) {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		answer(w, r, signup, err)
	})
}

var errTaken = errors.New("that name is taken")

func signUp(ctx context.Context, name string) (Signup, error) {
	signup := Signup{User: onceward.StableID(ctx, "user"), Name: name}
	_, err := onceward.Commit(ctx, Names.Partition(strings.ToLower(name)), "claim", func(tx *onceward.Tx) error {
		return onceward.Update(tx, "owner", func(owner *Signup) error {
			if owner.User != "" {
				return errTaken
			}
			*owner = signup
			CreateUser.Start(tx, signup.User, signup)
			return nil
		})
	})
	return signup, err
}

func createUser(ctx context.Context, job onceward.Job[Signup]) error {
	_, err := onceward.Commit(ctx, Users.Partition(job.Data.User), "create", func(tx *onceward.Tx) error {
		tx.Put("profile", job.Data)
		return nil
	})
	return err
}
