package main

import (
	"context"
	"net/http"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// Tickets are kept one to a partition, and listed by agent.
const (
	Tickets    onceward.Table                 = "tickets"
	ByAgent    onceward.Table                 = "ticketsbyagent" // a partition for each agent, with a row for each ticket
	Assigned   onceward.EventType[Assignment] = "ticket.assigned"
	IndexStale onceward.EventType[Entry]      = "ticket.index.stale"
)

// Assignment gives a ticket to an agent.
type Assignment struct {
	Ticket string `json:"ticket"`
	Agent  string `json:"agent"`
}

// Ticket is a ticket's row.
type Ticket struct {
	Agent    string `json:"agent"`
	Revision int    `json:"revision"`
}

// Entry says whether a ticket was an agent's at one revision.
type Entry struct {
	Assignment
	Revision int  `json:"revision"`
	Listed   bool `json:"listed"`
}

func registerIndex(app *runtime.App) {
	runtime.OnEvent(app, "Assign", Assigned, idempotency.Receipt("one commit"), assign)
	runtime.OnEvent(app, "Index", IndexStale, idempotency.Receipt("one commit"), index)
	runtime.OnHTTP(app, "TicketsOf", "GET /api/agents/{agent}/tickets", idempotency.Converges("it only reads"), func(w http.ResponseWriter, r *http.Request) {
		tickets, err := ticketsOf(r.Context(), r.PathValue("agent"))
		answer(w, r, tickets, err)
	})
}

func assign(ctx context.Context, e onceward.Event[Assignment]) error {
	_, err := onceward.Commit(ctx, Tickets.Partition(e.Data.Ticket), "assign", func(tx *onceward.Tx) error {
		return onceward.Update(tx, "ticket", func(ticket *Ticket) error {
			ticket.Revision++
			if ticket.Agent != "" && ticket.Agent != e.Data.Agent {
				IndexStale.Publish(tx, Entry{Assignment: Assignment{e.Data.Ticket, ticket.Agent}, Revision: ticket.Revision})
			}
			ticket.Agent = e.Data.Agent
			IndexStale.Publish(tx, Entry{Assignment: e.Data, Revision: ticket.Revision, Listed: true})
			return nil
		})
	})
	return err
}

func index(ctx context.Context, e onceward.Event[Entry]) error {
	_, err := onceward.Commit(ctx, ByAgent.Partition(e.Data.Agent), "index", func(tx *onceward.Tx) error {
		return onceward.Update(tx, e.Data.Ticket, func(entry *Entry) error {
			if e.Data.Revision > entry.Revision {
				*entry = e.Data
			}
			return nil
		})
	})
	return err
}

func ticketsOf(ctx context.Context, agent string) (tickets []string, _ error) {
	var entry Entry
	for ticket, err := range ByAgent.Partition(agent).Scan(ctx, onceward.Range{}, &entry) {
		if err != nil {
			return nil, err
		}
		if entry.Listed {
			tickets = append(tickets, ticket)
		}
	}
	return tickets, nil
}
