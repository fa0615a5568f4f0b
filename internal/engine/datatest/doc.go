// Package datatest tests export, import, backfill, reprocess and erase on a running app. It has only tests.
package datatest
