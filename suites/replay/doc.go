// Package replay tests capture and replay from end to end: over the whole
// catalogue, on captures of real Knative, and on a cluster full of things that a
// bundle must not hold. TENTERHOOK_BACKEND chooses the back end.
//
// This captures and replays one scenario:
//
//	go test ./suites/replay -ginkgo.focus expired-ca
package replay
