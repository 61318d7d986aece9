package symptom

import (
	"path"
	"strings"
)

// readHook reads `"NAME":`, or `, failing open NAME:` in the API server's log.
func readHook(c *cursor, m *Match) bool {
	switch {
	case c.take(", failing open"):
		m.FailOpen = true
		c.take("webhook=")
	case c.take(", failing closed"):
		c.take("webhook=")
	}
	if c.take(":") {
		return true
	}
	inQuotes := strings.ContainsAny(c.text[c.pos:min(len(c.text), c.pos+2)], `"'`)
	hook := c.name("", `"':`)
	// Without quotes or a dot it is prose, as in "failed calling webhook again".
	if !inQuotes && !strings.Contains(strings.Trim(hook, "."), ".") {
		return false
	}
	m.Hook = hook
	return true
}

// readDenier reads back over `admission webhook "NAME"`.
func readDenier(c *cursor, m *Match) bool {
	before := strings.TrimRight(c.before(), "\"'` \n")
	i := len(before)
	for i > 0 && (nameByte(before[i-1]) || before[i-1] == '\n') {
		i--
	}
	const intro = "admissionwebhook"
	start := i
	for j := len(intro) - 1; j >= len("admission"); j-- {
		for start > 0 && filler(before[start-1]) {
			start--
		}
		if start == 0 || lower(before[start-1]) != intro[j] {
			return false
		}
		start--
	}
	m.Hook = strings.ReplaceAll(before[i:], "\n", "")
	if strings.HasSuffix(before[:start], "admission ") {
		start -= len("admission ")
	}
	c.start += start - len(c.before())
	return true
}

// readConversion reads `GROUP/VERSION, Kind=KIND failed:`. Before 1.17 the
// API server printed the whole object in place of its kind.
func readConversion(c *cursor, m *Match) bool {
	if c.take("&{") {
		return true
	}
	version := c.name("/", ",")
	if !c.take(", Kind=") {
		return false
	}
	m.GroupVersion, m.Kind = version, c.name("", "")
	if rest := *c; c.peek() == '\n' && !rest.take("failed") && !rest.take("returned") {
		m.Kind += c.name("", "")
	}
	if !c.take("failed:") && (c.take("returned") || c.take("failed")) {
		m.Symptom = BadResponse
	}
	return true
}

// readHookURL reads a URL after its scheme. Outside a call it accepts only
// what the API server would ask for, which ends in the hook's timeout.
func readHookURL(c *cursor, m *Match) bool {
	host, rest := c.url()
	ours := c.inCall && !c.relayed
	hookLike := strings.HasSuffix(host, ".svc") && host != "kubernetes.default.svc" && strings.Contains(rest, "?timeout=")
	if !ours && !hookLike {
		return false
	}
	m.setHost(host)
	c.sawURL = true
	c.port, _, _ = strings.Cut(strings.TrimPrefix(rest, ":"), "/")
	return true
}

// url reads a URL after its scheme, and returns the host and what follows it.
func (c *cursor) url() (host, rest string) {
	if c.take("[") {
		host = c.name(":", "]")
		c.take("]")
	} else {
		host = c.name("", `:/?"`)
	}
	if next := c.peek(); next == ':' || next == '/' || next == '?' {
		rest = c.name(":/?=&%", `"`)
	}
	// An unquoted URL runs into the colon that follows it.
	if strings.HasSuffix(rest, ":") {
		c.pos--
	}
	return host, strings.TrimSuffix(rest, ":")
}

func (m *Match) setHost(host string) {
	if service, namespace, ok := serviceName(host); ok {
		m.Service, m.Namespace = service, namespace
	} else {
		m.Host = host
	}
}

// serviceName splits NAME.NAMESPACE.svc, with or without a cluster domain.
func serviceName(host string) (service, namespace string, ok bool) {
	service, rest, _ := strings.Cut(host, ".")
	namespace, rest, _ = strings.Cut(rest, ".")
	return service, namespace, service != "" && namespace != "" && (rest == "svc" || strings.HasPrefix(rest, "svc."))
}

func afterURL(c *cursor, _ *Match) bool { return c.sawURL }

func readDiscoveryURL(c *cursor, m *Match) bool {
	host, rest := c.url()
	m.setHost(host)
	_, m.GroupVersion, _ = strings.Cut(rest, "/apis/")
	c.sawURL = true
	return true
}

// readStatus reads `URL: CODE`.
func readStatus(c *cursor, m *Match) bool {
	if c.url(); c.take(": 404") {
		m.Symptom = PathNotFound
	}
	return true
}

// readRow reads back over `VERSION.GROUP NAMESPACE/NAME`, as kubectl lists
// APIServices.
func readRow(c *cursor, m *Match) bool {
	row := strings.TrimSpace(c.line())
	i := strings.LastIndexByte(row, ' ')
	if namespace, name, ok := strings.Cut(row[i+1:], "/"); ok {
		m.Namespace, m.Service = namespace, name
		if version, group, ok := strings.Cut(path.Base(row[:max(i, 0)]), "."); ok && i > 0 && !strings.Contains(row[:i], " ") {
			m.GroupVersion = group + "/" + version
		}
		c.start -= len(c.line())
	}
	return true
}

func readServiceRow(c *cursor, m *Match) bool {
	if c.take("PortError)") {
		m.Symptom = ServicePortMissing
	} else if !c.take("NotFound)") {
		return false
	}
	return readRow(c, m)
}

// readWaiting notes a timeout that came before the backend accepted.
func readWaiting(c *cursor, m *Match) bool {
	if c.take("while waiting for connection") || strings.Contains(c.entry(), "dial tcp") {
		m.add(NeverConnected)
	}
	return true
}

func readVersion(c *cursor, m *Match) bool {
	m.GroupVersion = c.name("/", ":")
	return true
}

// readAggregated reads a group and version that an APIService could serve.
func readAggregated(c *cursor, m *Match) bool {
	readVersion(c, m)
	group, _, ok := strings.Cut(m.GroupVersion, "/")
	return ok && strings.Contains(group, ".")
}

// readAPIService reads an APIService's name, VERSION.GROUP.
func readAPIService(c *cursor, m *Match) bool {
	version, group, ok := strings.Cut(c.quoted(), ".")
	m.GroupVersion = group + "/" + version
	return ok && c.take("failed")
}

// readUnavailable reads a 503. In a call it is the backend's answer. Alone it
// counts when it names an API group, or is all that kubectl had to say.
func readUnavailable(c *cursor, m *Match) bool {
	if c.inCall {
		if m.Hook != "" || m.Kind != "" {
			m.Symptom = BadResponse
		}
		return true
	}
	line := c.line()
	if i := strings.LastIndex(line, "the server is"); i >= 0 {
		c.start -= len(line) - i
	}
	if !c.take("(") {
		return strings.HasSuffix(c.line(), "(ServiceUnavailable): ") || c.line() == ""
	}
	c.name("", "")
	return strings.Contains(c.name("", ")"), ".")
}

// readService reads a Service's name, which a proxy request gives as
// SCHEME:NAME:PORT.
func readService(c *cursor, m *Match) bool {
	name := strings.TrimPrefix(strings.TrimPrefix(c.name(":", `"'`), "https:"), "http:")
	if name, _, _ = strings.Cut(name, ":"); m.Service == "" {
		m.Service = name
	}
	return true
}

// readServiceIn reads the aggregator's `/NAME in "NAMESPACE"`.
func readServiceIn(c *cursor, m *Match) bool {
	if !c.take("/") {
		return false
	}
	m.Service = c.name("", "")
	if !c.take("in") {
		return false
	}
	m.Namespace = c.quoted()
	return true
}

// readServiceState reads what is wrong with a Service, after that word.
func readServiceState(c *cursor, m *Match) bool {
	if c.sawURL && c.take("Unavailable") {
		m.Symptom = NoRoute
		return true
	}
	if c.peek() == '/' {
		switch {
		case !readServiceIn(c, m):
			return false
		case c.take("is not listening on port"):
			m.Symptom = ServicePortMissing
		case c.take("have no addresses"):
			m.Symptom = NoEndpoints
		default:
			return c.take("is not present")
		}
		return true
	}
	name, ok := c.notFound()
	if m.Service == "" {
		m.Service = name
	}
	return ok && (c.inCall || containsAny(name, "webhook", "admission") || c.line() == "")
}

// notFound reads `"NAME" not found`, after a resource in the singular or plural.
func (c *cursor) notFound() (name string, ok bool) {
	if c.peek() == 's' {
		c.pos++
	}
	if !filler(c.peek()) {
		return "", false
	}
	name = c.quoted()
	return name, (quote(c.peek()) || strings.Contains(name, "-")) && c.take("not found")
}
