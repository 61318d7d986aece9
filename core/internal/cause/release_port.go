package cause

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	// sidePortName matches the ports that a program has beside its webhook's, and
	// those of others that it is told of.
	sidePortName = regexp.MustCompile(`(?i)metric|health|probe|read(y|iness)|live|prof|debug|monitor|prom|status|diagnos|service|svc|client|upstream|target|insecure`)
	// ownPortFlag matches the settings for a program's one TLS port.
	ownPortFlag = regexp.MustCompile(`(?i)^-*((secure|https|tls|listen|server)[-_]?)?(port|listen|listen[-_]?addr(ess)?)$`)
	// usualPorts are where webhook libraries listen unless they are told otherwise.
	usualPorts = []int32{8443, 9443}
)

// portUse is what a pod's spec says of one port.
type portUse struct {
	name string
	port int32
	// set marks a flag or variable. A containerPort binds the program to nothing.
	set bool
}

func (u portUse) String() string {
	if u.set {
		return fmt.Sprintf("%s is %d", u.name, u.port)
	}
	return strings.Join(strings.Fields(fmt.Sprintf("containerPort %s is %d", u.name, u.port)), " ")
}
