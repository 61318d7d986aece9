// Package upstream proves diagnose and fix on software that we did not write:
// Knative Serving's webhook, Kueue and cert-manager. Its tests run with
// "make test-upstream", which first builds the modules in testdata.
package upstream
