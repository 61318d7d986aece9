// Package kindconfigs embeds the kind cluster definitions of this directory,
// which the kind command line takes as they are.
package kindconfigs

import _ "embed" // for the directive below

// Default is the definition that the kind back end uses unless given another.
//
//go:embed default.yaml
var Default string
