package chatapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/handlers/chat"
)

// schedule is when a job is to run. A time that has passed means at once.
type schedule struct {
	RunAt instant `json:"runAt"`
}

func (s schedule) validate() error {
	year := s.RunAt.utc.Year()
	if year < 1970 || year > 9998 {
		return errors.New("runAt is missing, or outside the limit of the years 1970 to 9998")
	}
	return nil
}

type jobRequest struct {
	Type string `json:"type"`
	chat.Draft
	schedule
}

type jobView struct {
	ID      string            `json:"id"`
	State   onceward.JobState `json:"state"`
	RunAt   time.Time         `json:"runAt"`
	Outcome string            `json:"outcome,omitzero"`
	Reason  string            `json:"reason,omitzero"`
}

// view describes a job, or turns the reason why it cannot into a refusal.
func view(job onceward.JobInfo, err error) (jobView, error) {
	switch {
	case errors.Is(err, onceward.ErrNotFound):
		return jobView{}, &chat.Refusal{Code: chat.NotFound, Detail: "the room has no such job"}
	case errors.Is(err, onceward.ErrNotPending):
		return jobView{}, &chat.Refusal{Code: chat.NotPending, Detail: "the job is " + string(job.State) + ", and can no longer be changed"}
	}
	v := jobView{ID: job.ID, State: job.State, RunAt: job.Due.UTC()}
	if job.State == onceward.JobDone {
		v.Outcome, v.Reason, _ = strings.Cut(job.Outcome, ": ")
	}
	return v, err
}

func scheduleJob(ctx context.Context, r *http.Request) (reply, error) {
	var s chat.Scheduled
	request, err := decode(r, func(request jobRequest) error {
		s = chat.Scheduled{Type: request.Type, RoomID: r.PathValue("room"), Draft: request.Draft}
		return cmp.Or(s.Validate(), s.CheckAttachments(s.RoomID), request.validate())
	})
	if err != nil {
		return reply{}, err
	}
	result, _, err := onceward.CommitResult(ctx, chat.Rooms.Partition(s.RoomID), "schedule", func(tx *onceward.Tx) (chat.Result[jobView], error) {
		// The other guards are about the moment of posting, and wait for it.
		err := chat.RequireMember(tx, s.UserID)
		if err != nil {
			return chat.Decide(jobView{}, err)
		}
		id := chat.ScheduledJob.Schedule(tx, request.RunAt.utc, s)
		return chat.Decide(jobView{ID: id, State: onceward.JobPending, RunAt: request.RunAt.utc}, nil)
	})
	return answer(http.StatusCreated, result), err
}

func getJob(ctx context.Context, r *http.Request) (reply, error) {
	job, err := view(chat.Rooms.Partition(r.PathValue("room")).Job(ctx, r.PathValue("id")))
	return reply{http.StatusOK, job}, err
}

func rescheduleJob(ctx context.Context, r *http.Request) (reply, error) {
	s, err := decode(r, schedule.validate)
	if err != nil {
		return reply{}, err
	}

	return changeJob(ctx, r, func(tx *onceward.Tx, id string) error { return tx.RescheduleJob(id, s.RunAt.utc) })
}

func cancelJob(ctx context.Context, r *http.Request) (reply, error) {
	return changeJob(ctx, r, (*onceward.Tx).CancelJob)
}

// changeJob races the job's claim, and exactly one of them wins.
func changeJob(ctx context.Context, r *http.Request, change func(tx *onceward.Tx, id string) error) (reply, error) {
	room := chat.Rooms.Partition(r.PathValue("room"))
	id := r.PathValue("id")
	result, _, err := onceward.CommitResult(ctx, room, "change job", func(tx *onceward.Tx) (chat.Result[jobView], error) {
		unchanged := change(tx, id)
		job, err := tx.Job(id)
		return chat.Decide(view(job, cmp.Or(unchanged, err)))
	})
	return answer(http.StatusOK, result), err
}
