package cause

// The causes here share their first evidence: the pod answers a port-forward,
// which enters it from inside, and does not answer the API server.

func (q *input) describeRoute(f *Finding) *Finding {
	if q.Served != nil {
		f.because("%s answers when it is reached directly", q.Answers[0].Who())
	}
	if route := q.Hooks[0].Probes.Route; route.Failed() {
		f.because("through the API server's proxy: %s", route.Detail)
	}
	if q.CallPassed() {
		f.because("a call still succeeds, perhaps on a connection that was kept alive")
	}
	return f.warningIf(q.CallPassed())
}
