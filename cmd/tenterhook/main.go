// Command tenterhook reproduces, diagnoses and repairs Kubernetes webhook
// failures.
package main

import (
	"os"

	"github.com/tenterhook/tenterhook/cmd/tenterhook/internal/cli"
)

func main() { os.Exit(cli.Main()) }
