// Command image writes the operator's image to an archive:
//
//	go run ./cmd/image operator.tar
package main

import (
	"context"
	"log"
	"os"

	"example.com/widget-operator/internal/image"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: image FILE")
	}
	if err := image.Write(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
