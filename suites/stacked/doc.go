// Package stacked tests faults in company: two on one backend, and the whole
// catalogue in one cluster.
package stacked
