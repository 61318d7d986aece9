package cause

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/tenterhook/tenterhook/core/snapshot"
	"github.com/tenterhook/tenterhook/internal/backend"
	"github.com/tenterhook/tenterhook/internal/prose"
)

func selectorText(selector map[string]string) string { return labels.Set(selector).String() }

// describe says what a handshake showed.
func describe(a backend.Answer) string {
	where := a.Who()
	if a.Pod != nil {
		where = fmt.Sprintf("port %d of %s", a.Port, where)
	}
	switch a.Outcome {
	case snapshot.OK:
		return where + " presents a certificate " + prose.ValidFor(a.Chain[0])
	case snapshot.Closed:
		return where + " is closed"
	case snapshot.Plaintext:
		return where + " answers without TLS"
	case snapshot.Silent:
		return where + " accepts a connection and never completes the handshake"
	default:
		return where + " ends the handshake: " + a.Error
	}
}
