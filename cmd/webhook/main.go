// Command webhook is the fixture webhook server.
package main

import "github.com/tenterhook/tenterhook/fixtures/server"

func main() { server.Main() }
