package symptom

import (
	"strconv"
	"strings"
)

// nameClue says whose certificate was served, going by its names.
func nameClue(m *Match) Clue {
	var own, sibling, moved, node, others bool
	for _, name := range m.Names {
		service, rest, _ := strings.Cut(name, ".")
		namespace, _, _ := strings.Cut(rest, ".")
		_, _, qualified := serviceName(name)
		switch {
		case name == "localhost" || name == "127.0.0.1" || name == "::1":
			continue
		case service == m.Service && namespace == m.Namespace:
			own = true
		case service == m.Service && (qualified || rest != "" && rest == namespace):
			moved = true
		case strings.Contains(service, "-") && strings.HasSuffix(m.Service, "-"+service):
			// No sibling: a chart gave the Service its release's prefix, and
			// forgot to in the certificate.
		case namespace == m.Namespace && namespace != "":
			sibling = true
		case !qualified && service != m.Service && namesNode(name):
			node = true
		}
		others = true
	}
	switch {
	case own:
		return OwnName
	case moved:
		return OtherNamespace
	case sibling:
		return SiblingName
	// A kubelet's certificate has the node's one or two names, and no more.
	case node && len(m.Names) <= 3:
		return NodeName
	case len(m.Names) > 0 && !others:
		return Localhost
	}
	return ""
}

// namesNode reports whether a host name is of the kind that clouds and
// installers give to machines.
func namesNode(name string) bool {
	if strings.HasSuffix(name, ".internal") || strings.Contains(name, "control-plane") {
		return true
	}
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r < 'a' || r > 'z' }) {
		switch word {
		case "ip", "ec", "fargate", "gke", "aks", "vmss", "vm", "node", "nodes", "nodepool", "pool",
			"worker", "master", "controlplane", "minikube", "desktop":
			return true
		}
	}
	return false
}

// makesOwnPods reports whether the refused request came from a controller
// that was making the backend's pods, or the ConfigMap that they mount. The
// cursor stands at the start of the call.
func makesOwnPods(c *cursor, m *Match) bool {
	if m.Service == "" {
		return false
	}
	entry := c.entry()
	if !containsAny(entry, "Error creating", "FailedCreate", "ReplicaSet", "replica_set", "publisher.go", "kube-root-ca") {
		return false
	}
	// A Service and its workload tend to share all but their last words.
	stem := m.Service
	for _, suffix := range []string{"-service", "-svc", "-webhook"} {
		stem = strings.TrimSuffix(stem, suffix)
	}
	if strings.Contains(entry, "/"+stem+"-") {
		return true
	}
	return m.Namespace != "" && m.Namespace != "default" &&
		(containsAny(entry, m.Namespace+"/", `"`+m.Namespace+`"`) || strings.HasPrefix(entry, m.Namespace+" "))
}

// notRolledBack passes over Helm's own undoing of an install that failed.
func notRolledBack(c *cursor, _ *Match) bool { return !c.take("ed due to") }

// notInstalling passes over the upgrade that scripts use to install.
func notInstalling(c *cursor, _ *Match) bool {
	args := c.text[c.pos:c.lineEnd()]
	return !containsAny(args, " --install", " -i ")
}

// created reads the rest of a line in which kubectl made an object.
func created(c *cursor, _ *Match) bool { return c.name("", "") != "" && c.take("created") }

// readRefused reads back over `ADDRESS:PORT: connect:`. A port other than the
// Service's means that the API server had picked an endpoint.
func readRefused(c *cursor, m *Match) bool {
	before := strings.TrimSuffix(strings.TrimRight(c.before(), " \n"), "connect:")
	before, found := strings.CutSuffix(strings.TrimRight(before, " \n"), ":")
	port := before[strings.LastIndexByte(before, ':')+1:]
	if _, err := strconv.ParseUint(port, 10, 16); found && err == nil && m.Service != "" && c.port != "" && port != c.port {
		m.add(ReadyEndpoint)
	}
	return true
}

// notARead passes over a slow read, which no admission webhook sees.
func notARead(c *cursor, _ *Match) bool {
	return c.inCall || !c.take(", but may still be processing the request (get")
}
