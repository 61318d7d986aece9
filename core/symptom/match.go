package symptom

import (
	"slices"
)

// Match is one recognised failure. Fields that the text does not give are
// empty. All of them quote the text, so escape them for wherever they are shown.
type Match struct {
	Symptom ID `json:"symptom"`
	// Hook is the name of an admission webhook.
	Hook string `json:"hook,omitempty"`
	// GroupVersion is the API that was being converted or discovered.
	GroupVersion string `json:"groupVersion,omitempty"`
	// Kind is the kind that was being converted.
	Kind      string `json:"kind,omitempty"`
	Service   string `json:"service,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Host is the host that was called, where that is not a Service's name.
	Host   string `json:"host,omitempty"`
	Secret string `json:"secret,omitempty"`
	// Names are those that the certificate is valid for.
	Names []string `json:"names,omitempty"`
	// Via is the outermost webhook, where its answer quoted this failure.
	Via string `json:"via,omitempty"`
	// FailOpen is set when the API server says that it skipped the hook.
	FailOpen bool   `json:"failOpen,omitempty"`
	Clues    []Clue `json:"clues,omitempty"`
	// Text is the innermost error, on one line, without what wraps it.
	Text string `json:"text"`
}

// Parse recognises one error message, event or log line. Where errors nest it
// returns the innermost, which is the culprit; of several side by side, the
// first. It returns [Denied] only when the denial quotes no failed hook.
func Parse(text string) (Match, bool) {
	r := reader{text: string(clean(nil, []byte(text)))}
	found, _ := r.next(len(r.text))
	// A denial may run to many paragraphs. Only a failed hook in them counts.
	for found.Symptom == Denied {
		m, ok := r.next(len(r.text))
		if !ok {
			break
		}
		if m.Symptom != Denied && (m.Hook != "" || m.Kind != "") {
			m.Via = found.Hook
			found = m
		}
	}
	found.Text = oneLine(found.Text)
	return found, found.Symptom != ""
}

// Backend is the Service as NAMESPACE/NAME, or as much as is known of who was
// called.
func (m Match) Backend() string {
	switch {
	case m.Service == "":
		return m.Host
	case m.Namespace == "":
		return m.Service
	}
	return m.Namespace + "/" + m.Service
}

func (m *Match) add(clue Clue) {
	if clue != "" && !slices.Contains(m.Clues, clue) {
		m.Clues = append(m.Clues, clue)
	}
}
