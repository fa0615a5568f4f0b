// Package simulation has only tests. They run several instances of one app on a fake clock,
// mix its features with faults at random, and check the guarantees. docs/contributing/simulation.md says
// how to run them, how to read a failure and how to add a feature.
package simulation
