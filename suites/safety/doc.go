// Package safety proves, on a real API server, that diagnose and fix can be run
// on a cluster that matters: that looking changes nothing and shows no secret,
// that a fix survives being killed, refused and raced, and that both cope with
// limited rights.
//
// The specs labelled "catalogue" take a sample of it. TENTERHOOK_SAFETY=all takes
// every scenario and every case, and TENTERHOOK_SEED picks another sample. So this
// tries every repair under the shipped roles:
//
//	TENTERHOOK_SAFETY=all go test -timeout 1h ./suites/safety -ginkgo.label-filter rights
package safety
