// Package neighbours tests that a repair harms nothing around the hook that it
// repairs. It judges by what the cluster shows, and shares no code with the
// guard.
//
// Beside the fixed cases and those with Helm, it runs numbered combinations of a
// scenario and random neighbours:
//
//	TENTERHOOK_NEIGHBOURS  how many to run
//	TENTERHOOK_SEED        the number of the first
//
// So this runs combination 417 alone, and prints what fix said:
//
//	TENTERHOOK_SEED=417 TENTERHOOK_NEIGHBOURS=1 go test -v ./suites/neighbours -ginkgo.v -ginkgo.label-filter combinations
package neighbours
