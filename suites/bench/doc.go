// Package bench times the built command beside its baselines, each pair in one
// run on one machine. Run it with make bench; docs/performance.md has the results.
package bench
