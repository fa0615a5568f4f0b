// Command wide times each feature through the interface that users call, at its
// usual size and at ten times that or more. It checks that the work was done,
// and exits with 1 if it was not, or if a target was missed. It needs Linux.
//
//	go -C bench run ./wide [-only jobs,soak] [-quick] [-markdown]
//
// Each size runs once, on a new process of the reference app, with the default
// logging, behind what "onceward dev" runs: the stand-in host, the local Event
// Grid and SQLite. CPU and peak memory (resident) are that process's own. Time
// includes the host and the grid, which share the machine's cores with it. The
// app has a few functions added, which are in app.go.
//
// # Rows
//
// notification: one event names every recipient, and is timed from its publishing
// until the last event that it was split into is acknowledged. Each recipient
// must have one bell row. Nobody has a browser to push to.
//
// hot-room: 64 writers post to one room, each waiting for its last answer. The time
// ends when the messages' notifications are handled. Paging must find each message once.
//
// big-room: messages are written straight to the store. Then one client posts 200
// more, and reads 200 pages of 100 from all over the room, in both orders.
//
// lone-job: a message is scheduled for just after a sweep, which is the worst
// moment, on the real interval. The time is how late it was posted, and the
// target is 250 ms.
//
// jobs: jobs that each write a row and finish are scheduled with the sweep held
// back, all due. The time is from the app's next start until the last has run,
// on the real interval. Each must have run once, and the app's peak memory may not
// pass 150 MB, however many there are.
//
// soak: an hour of a chat with 5 messages a second (10 events a second) in 100
// rooms, sent as fast as it is taken. From the end of the first tenth to the end,
// the live heap may grow by 2 MB. The goroutines that serve no connection must fall
// back to within 4 of their number at the start, and no outbox row or its wake-up
// may be left.
//
// overload-requests, overload-bytes: requests, empty or of 4 MiB, arrive at once
// at a function that answers none until the rest have been turned away. No more
// than the limit may be let in, and the app must serve again afterwards.
//
// limit-request, limit-event, limit-depth, limit-audience, limit-letter,
// limit-file: input past a limit reaches an app that the kernel allows 512 MiB
// of data. The time is until the refusal, which must name the limit, and the
// same process must then serve a request. The last two are dead-letter files:
// one with too long an entry, and one too large to archive.
//
// strain-*: the app in ./strained is built as for Azure, and runs on PostgreSQL behind the
// stand-in host and the local Event Grid. The kernel allows each process 512 MiB of data, and
// GOMEMLIMIT is what "onceward infra" sets for that size. No process may crash, every event and
// job that was acknowledged must be applied or stored, and each counter must match its rows.
// CPU is that of all the processes, and peak memory that of the largest. The strains are:
//
//	hot-row      one row, with a 20 ms closure and 10 ms to the store, is offered ten times its capacity for 15 s
//	shared-row   three instances write one row for 6 s, with 10 ms to the store
//	neighbour    on the native backbone, jobs and a subscriber wait out their deadlines beside healthy ones
//	backlog      two-second jobs are all due, beside 20 live events a second
//	stall-many   bodies stop after a byte; in stall-large, after 15 MiB
//	deep, wide   events have an unknown field that is 9,990 levels deep, or has 80,000 members
//	stuck        events of 50 KB go to a handler that has a 2 s deadline and never returns
//	connections  connections are opened, and say nothing
//	frozen       an instance is frozen while a handler with a 5 s deadline holds a row in tx.SQL
//	pool         three instances use tx.SQL against max_connections=40
//	all          all of those at once, on three instances and Event Grid, with no delay to the store.
//	             Most fall on the first instance. Their own targets are waived, but each instance must serve again
//
// dev: the built command runs a module that holds the reference
// app and that many more handlers. The time is from a saved edit until the new
// code answers; a second start is timed until it says "ready". Go's build cache is
// warm. CPU and memory are the command's, without the compiler's.
//
// lint-reference, lint: the built command checks the reference app, which must be
// clean, and then a module of that many handlers with one planted mistake, which
// must be its one finding. Go's build cache is warm. CPU includes the go command's.
//
// explorer: oncetest.Explore, in a process of its own, on a scenario that posts
// that many messages. It plays the scenario again for each fault at each step,
// so its work is the square of the scenario's length. explorer-parallel is the same
// with oncetest.Parallel.
//
// The operator's listings, blob deletion and the idle sweep have Go benchmarks
// beside their code.
package main
