package symptom

import (
	"net/netip"
	"path"
	"strings"
)

// readSecret reads an absent Secret that a pod mounts, or that is named like
// a certificate's.
func readSecret(c *cursor, m *Match) bool {
	name, ok := c.notFound()
	if !ok || c.inCall {
		return false
	}
	m.Secret = name
	_, volume, mounted := strings.Cut(c.entry(), "for volume")
	if namesCertificate(name) || namesCertificate(volume) {
		m.add(CertSecretNamed)
		return true
	}
	return mounted
}

func namesCertificate(name string) bool {
	return containsAny(name, "cert", "tls", "ssl", "serving", "webhook", "admission")
}

// readCertFile reads back over `open PATH:`.
func readCertFile(c *cursor, _ *Match) bool {
	entry := c.entry()
	file := strings.TrimRight(entry, ": \n\"'")
	start := strings.LastIndexByte(file, ' ') + 1
	file = file[start:]
	if strings.HasSuffix(entry[:start], "open ") {
		start -= len("open ")
	}
	c.start -= len(entry) - start
	if c.inCall || containsAny(file, "=", "/serviceaccount/", "/etc/kubernetes/", "/var/lib/", "kube/") {
		return false
	}
	switch path.Ext(file) {
	case ".crt", ".pem", ".key", ".cert":
		return true
	}
	return path.Base(file) == "cert" || path.Base(file) == "key"
}

// readAlert reads a TLS alert. The API server logs the backend's, and the
// backend logs the API server's.
func readAlert(c *cursor, m *Match) bool {
	if c.inCall {
		return true
	}
	m.Symptom = PeerRejectedCert
	return !strings.Contains(c.line(), "://") &&
		(c.take("bad certificate") || c.take("unknown certificate") || c.take("expired certificate"))
}

// readNames reads `A, B, not HOST`.
func readNames(c *cursor, m *Match) bool {
	const mostNames = 100 // crypto/x509 prints a count in place of more
	count := *c
	if count.skip("0123456789 \n"); count.take("names,") || count.take("IP SANs,") {
		*c = count
		return readWanted(c, m)
	}
	for range mostNames {
		name := c.name(":", ",")
		if strings.Trim(name, ".") != "" {
			m.Names = append(m.Names, name)
		}
		if !c.take(",") {
			// Cut short, which outside a call may as well be prose.
			m.add(nameClue(m))
			return c.inCall
		}
		c.take("...")
		c.take(",")
		if rest := *c; rest.take("not") && !nameByte(rest.peek()) && !cutName(rest) {
			break
		}
	}
	return readWanted(c, m)
}

// cutName reports whether the "not" just read is the start of a listed name
// that was wrapped there.
func cutName(c cursor) bool {
	if c.peek() != '\n' {
		return false
	}
	_, _, wanted := serviceName(c.name("", ","))
	return !wanted && c.peek() == ','
}

// readWanted reads the name that the API server asked for, and compares the
// certificate's names with it.
func readWanted(c *cursor, m *Match) bool {
	if c.take("not") || c.take(", but wanted to match") || c.take("but none matched") {
		host := strings.TrimRight(c.name("", ""), ".")
		if _, err := netip.ParseAddr(m.Host); m.Service == "" && (m.Host == "" || err == nil) {
			m.setHost(host)
		}
	}
	m.add(nameClue(m))
	return true
}

// readAuthority reads the hint that crypto/x509 gives when a CA of the right
// name did not verify the signature.
func readAuthority(c *cursor, m *Match) bool {
	if !c.take("(possibly because of") {
		return true
	}
	if c.take("x509: cannot verify signature: insecure") {
		m.Symptom = UnusableCert
	} else {
		m.add(SameIssuerName)
	}
	return true
}

// readValidity reads `: current time T is before|after T`.
func readValidity(c *cursor, m *Match) bool {
	if c.take(": current time") {
		c.skip("0123456789-+:TZ \n")
		switch {
		case c.take("is before"):
			m.add(TooEarly)
		case c.take("is after"):
			m.add(TooLate)
		}
	}
	return true
}
