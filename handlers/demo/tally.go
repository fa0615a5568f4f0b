package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/terminal"
	"github.com/onceward/onceward/store"
)

// line is one comparison. It holds if want and got are the same.
type line struct {
	sent, what, want, got string
}

// judge reads the store back, and prints the table.
func (d *demo) judge(ctx context.Context) error {
	lines, err := d.tally(ctx)
	if err != nil {
		return fmt.Errorf("read the store back: %w", err)
	}
	fmt.Fprint(d.Out, "\nRead back from the store, a subscriber and the push service:\n\n")
	table := tabwriter.NewWriter(d.Out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SENT\tLOOKED FOR\tEXPECTED\tHAPPENED")
	for _, l := range lines {
		verdict := "ok"
		if l.got != l.want {
			verdict = "DIFFERENT"
			err = ErrDifference
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%-*s  %s\n", l.sent, l.what, l.want, len("HAPPENED"), terminal.Line(l.got), verdict)
	}
	err = errors.Join(table.Flush(), d.explain(err))
	if err != nil {
		return err
	}
	fmt.Fprintf(d.Out, "\nNothing was lost, and nothing happened twice. (%.1f s)\n", time.Since(d.started).Seconds())
	return nil
}

func (d *demo) tally(ctx context.Context) ([]line, error) {
	var errs []error
	column := func(p store.Partition, prefix, name string) (values []string) {
		rows, err := d.rows(ctx, p, prefix)
		for _, row := range rows {
			values = append(values, row.Columns[name].Text())
		}
		errs = append(errs, err)
		return values
	}
	bellsOf := func(userID string) []string {
		return column(store.Partition{Table: string(chat.Users), Key: userID}, "bell:", "title")
	}

	var titles, bells, pushes []string
	for n := range d.Notifications {
		titles = append(titles, title(n))
	}
	for n := range users {
		bells = append(bells, bellsOf(user(n))...)
	}
	for _, push := range d.push.Pushes() {
		var content chat.Content
		errs = append(errs, json.Unmarshal(push.Payload, &content))
		pushes = append(pushes, content.Title)
	}
	messages := map[string]int{}
	for _, text := range column(roomRows, "message:", "text") {
		messages[text]++
	}
	keptID := 0
	for _, id := range d.announced(liveText) {
		if strings.Contains(d.storedBeforeKill, `"id":"`+id+`"`) {
			keptID++
		}
	}
	job, jobErr := d.job(ctx)
	replay, replayErr := d.replay(ctx)

	all := number(d.Notifications)
	return []line{
		{fmt.Sprintf("%s notifications, %d times", all, copies), "bell rows", all, eachOnce(titles, bells)},
		{"", "pushes", all, eachOnce(titles, pushes)},
		{"1 refused message", "messages", "0", number(messages[refusedText])},
		{"", "events", "0", number(len(d.announced(refusedText)))},
		{"1 message, then kill -9", "messages", "1", number(messages[liveText])},
		{"", "events", "1", number(len(d.announced(liveText)))},
		{"", "with the stored id", "1", number(keptID)},
		{"1 job, then kill -9", "messages", "1", number(messages[scheduledText])},
		{"", "events", "1", number(len(d.announced(scheduledText)))},
		{"", "the job's outcome", chat.Posted, string(job.Outcome)},
		{"1 dead letter", "bell rows", "1", eachOnce([]string{deadTitle}, bellsOf(member))},
		{"", "the replay's outcome", "applied", string(replay.Outcome)},
	}, errors.Join(append(errs, jobErr, replayErr)...)
}

// rows reads the rows whose keys have a prefix straight from the store, past the app.
func (s *stage) rows(ctx context.Context, p store.Partition, prefix string) ([]store.Row, error) {
	return seq.Collect(s.storage.Store.Range(ctx, p, store.Range{From: prefix, To: prefix + "~"}))
}

// eachOnce counts what happened, and says more if that is not each thing sent,
// once. A bare count would let a double hide a loss.
func eachOnce(sent, happened []string) string {
	seen := map[string]bool{}
	for _, h := range happened {
		seen[h] = true
	}
	missing := 0
	for _, s := range sent {
		if !seen[s] {
			missing++
		}
	}
	extra := len(happened) - (len(sent) - missing)
	if missing+extra > 0 {
		return fmt.Sprintf("%s (%d missing, %d extra)", number(len(happened)), missing, extra)
	}
	return number(len(happened))
}

func number(n int) string { return humanize.Comma(int64(n)) }
