// Command compare measures Onceward beside its alternatives.
//
//	go -C bench run ./compare [-quick] [-markdown] [-rows NAME,...] [-rounds N] [-cpuprofile FILE]
//
// In each row the contenders take turns on the same payloads, for five rounds or
// more, and medians are compared. After every turn the work is counted. The exit
// status is 1 if anything was lost or doubled, or if a target was missed. A target
// is judged against the best rival; other contenders are shown for context. Onceward
// runs with every guarantee and its default logging. The command needs Linux,
// PostgreSQL's server programs, and Node.js with npm. Nothing here runs on Azure.
//
// Only the dispatch and start rows use separate processes. In the others Onceward is
// handed the host's requests in process, and its periodic sweep is not called.
//
// # dispatch-1k and dispatch-63k
//
// Each contender is a server process on loopback. It is sent an order as the
// Functions host sends one: chunked, with the host's headers, and with the data
// repeated in Metadata. The order has as many lines as make the body 1 KB or 63 KB.
// 32 connections each keep one request under way, writing ready-made bytes from
// the same cores that the server runs on. Every handler decodes the whole order and
// adds it to a checksum, which must match the sender's. The rival is net/http with
// one encoding/json call into a struct that names only the event. Also shown are
// the more usual handler, which reads the envelope into maps and then the event,
// and the floor: a server that only drains the body.
//
// # write
//
// 64 deliveries at a time each write one row, in a partition of its own. Both
// contenders use the in-memory store, which keeps to Azure Tables' rules, with
// 10 ms added to each request. The rival is the method of AWS Lambda Powertools,
// written by hand: claim, write, complete. Afterwards some events are delivered
// again, and each order must have exactly one row.
//
// # publish, publish-often and readme
//
// As write, but each commit also publishes an event, to a topic that is 10 ms away
// too. The rival is the method of NServiceBus's outbox, written by hand: read the
// receipt, commit, publish, mark as sent. Latency runs to the reply, by which time
// both have published. Requests include publishes, and the clean-up that Onceward
// does after replying. The topic must get each event exactly once.
//
// In publish every order has a partition of its own. In publish-often each of the 64
// senders keeps to one. The readme row has the README's handler, in such partitions: it
// updates a row, publishes and broadcasts. Its rival also reads the row, and broadcasts
// while it publishes. A broadcast is a request for both.
//
// # update and hot-row
//
// 64 writers each add one to a row's count, again and again for a second and a half, on
// the store of write. In update each has a row of its own, which has been written once
// before. The rival claims, reads, writes and completes. In hot-row all share one row,
// first through one instance and then through three. The rival reads the row, writes it
// conditionally with a receipt, and tries again at once if it lost. No delivery may
// fail, and the counts must add up.
//
// # stream
//
// One partition of an event hub hands over a batch of 500 small events, and the next when
// that is answered, for a second and a half. They have 20 keys, and each is added to its
// key's total, on the store of write. A first batch is not timed. Every contender reads
// the host's request and runs the keys side by side. One rival takes each key's events in
// order, and for each it claims, reads, writes and completes. The other sums the batch, and
// reads and writes each key once, so a redelivery would double it. The totals must add up,
// and for all but that rival the last batch is delivered twice.
//
// # wire
//
// An instance on Azurite, with the real table client and the native backbone, does each
// piece of work 16 times, and the README's handler 96 times. It is quiet for 150 ms after
// each, so they share almost no requests. The client's transport counts every request
// until the instance has closed. Publishes are not counted.
//
// # postgres and postgres-sql
//
// One PostgreSQL server, with fsync and synchronous_commit on, holds a database for
// each contender, which gets a pool of 20 connections. "Event in": the events are
// handed over in batches of 250, four at a time; a batch returns once its events are
// safe, and an id that came before changes nothing. "Event out": the row's event
// cannot be lost, and reaches a second handler, which only counts it. After a
// warm-up, the clock runs from the first batch until that handler has every event
// and the database shows no unfinished work.
//
//   - Onceward takes the host's batch format, commits the row with tx.Put, and sends
//     the event on its native backbone. In postgres-sql it writes with tx.SQL, into the
//     very table that the rivals write.
//   - River takes a batch with InsertMany, unique by event id. Its worker writes the
//     row, calls InsertTx and JobCompleteTx, and commits once. It has the settings of
//     River's own benchmark: 2,000 workers and a fetch cooldown of 2 ms.
//   - DBOS Transact starts a workflow under each event's id, with no queue. That
//     runs one transaction step, and starts the second handler's workflow.
//
// River and DBOS store an event before they handle it. Onceward leaves it with its
// sender until the commit, and that is much of the difference.
//
// # workflow, workflow-requests and workflow-resume
//
// Each order starts a workflow under its id. That takes nine steps which do nothing
// but return a number, and one which writes a row in the step's own transaction. The
// server, the pools and the batches are those of postgres. Throughput runs until the
// database shows no unfinished work. Latency is the median of 21 lone workflows, from
// handing the order over until its tenth step is stored. DBOS uses no queue.
//
// The other two count requests to the store of write, on an instance that does nothing
// else. The first counts everything from the starting commit to the clean-up. The
// second counts from the end of a Sleep that follows 10 or 1,000 steps.
//
// # limit
//
// 1,000 events are delivered at once, spread over three instances on the store of write.
// Their function has a concurrency of 5, and takes 100 ms. The ideal is 50 calls a second.
// A sixth call at once fails the run.
//
// # blobs
//
// One event names 10,000 blobs. Both contenders use the azblob client, signing with
// a key, against a stand-in for Blob Storage on loopback that takes 10 ms over each
// request, a batch included. It is not Azurite, whose own CPU would be what is
// measured. The rival deletes each blob with a request, 32 at a time. Onceward runs
// the reference app's ProcessBlobDeletion, which also looks for earlier versions;
// its time and requests include those listings, its follow-up events on the native
// backbone, and their table requests.
//
// # start
//
// The reference app is built as for Azure: tagged, static and stripped. The rival is
// Node.js loading @azure/functions and the table, blob and Event Grid SDKs, and then
// only listening. The clock runs from starting the process to its answer to the
// host's readiness probe, with the files in the page cache. Memory is the resident
// set two seconds later. The app must call no service while it starts.
//
// With -quick every row does less in each turn: 1,500 blobs, for one.
package main
