// Package handwritten tries core on installs that share nothing with the
// fixtures but their image: other kinds of workload, volume and hook.
package handwritten
