package manifest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

// decode fills a typed object from a node, by way of JSON as the API server does.
func (d *document) decode(kind string, node *yaml.Node, into any) error {
	e := encoder{document: d, kind: kind}
	if err := e.value(node); err != nil {
		return err
	}
	err := kjson.Unmarshal(e.out, into)
	if err == nil {
		return nil
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return d.fault(node.Line, "the %s has a quantity or a time that Kubernetes would refuse", kind)
	}
	field := embedded.ReplaceAllString(mismatch.Field, "")
	// The offset is of no use when a type's own decoder counted it.
	line := node.Line
	for _, mark := range e.marks {
		if mark.offset < mismatch.Offset && mark.offset > 0 && strings.HasSuffix(field, mark.key) {
			line = mark.line
		}
	}
	return d.fault(line, "in the %s, %s must be %s", kind, field, expected(mismatch.Type))
}

// embedded matches the Go names that the JSON decoder puts into a field's path.
var embedded = regexp.MustCompile(`\b[A-Z]\w*\.`)

func expected(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text; put quotes around numbers, true, false, yes and no"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "a mapping"
	default:
		return "a whole number"
	}
}

// encoder writes a tree as JSON, without the parts that have no bearing on hooks.
type encoder struct {
	*document
	kind string
	// whole keeps those parts too.
	whole bool
	out   []byte
	// path holds the keys that lead to the value being written.
	path  []string
	marks []mark
}

// mark ties a field in the JSON to its line.
type mark struct {
	key    string
	offset int64
	line   int
}

// skipped are the fields that are never decoded, under their parent's key. Schemas
// are nearly all of a release, and the rest is a cluster's.
var skipped = map[[2]string]bool{
	{"", "status"}: true, {"metadata", "managedFields"}: true, {"metadata", "creationTimestamp"}: true,
	{"versions", "schema"}: true, {"spec", "validation"}: true,
	{"containers", "resources"}: true, {"initContainers", "resources"}: true,
}

// key is the one that is some levels above the value being written, or "".
func (e *encoder) key(above int) string {
	if i := len(e.path) - 1 - above; i >= 0 {
		return e.path[i]
	}
	return ""
}

func (e *encoder) value(node *yaml.Node) error {
	switch node = resolved(node); node.Kind {
	case yaml.MappingNode:
		return e.mapping(fields(node))
	case yaml.SequenceNode:
		e.out = append(e.out, '[')
		for _, item := range node.Content {
			e.comma()
			if err := e.value(item); err != nil {
				return err
			}
		}
		e.out = append(e.out, ']')
		return nil
	default:
		return e.scalar(node)
	}
}

func (e *encoder) mapping(values map[string]*yaml.Node) error {
	e.out = append(e.out, '{')
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !e.whole && skipped[[2]string{e.key(0), key}] {
			continue
		}
		e.comma()
		e.write(key)
		e.out = append(e.out, ':')
		e.marks = append(e.marks, mark{key, int64(len(e.out)), values[key].Line})
		e.path = append(e.path, key)
		if err := e.value(values[key]); err != nil {
			return err
		}
		e.path = e.path[:len(e.path)-1]
	}
	e.out = append(e.out, '}')
	return nil
}

func (e *encoder) comma() {
	if last := e.out[len(e.out)-1]; last != '{' && last != '[' {
		e.out = append(e.out, ',')
	}
}

func (e *encoder) write(value any) {
	encoded, err := json.Marshal(value)
	if err != nil {
		encoded = []byte(`"NaN"`) // JSON has no .nan or .inf.
	}
	e.out = append(e.out, encoded...)
}

// oldBooleans are those of YAML 1.1, which is what kubectl reads.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

// placeholder matches what a template engine or envsubst has yet to replace.
var placeholder = regexp.MustCompile(`\{\{|\$\{`)

func (e *encoder) scalar(node *yaml.Node) error {
	var value any = node.Value
	if truth, ok := oldBooleans[node.Value]; ok && node.Style == 0 {
		value = truth
	} else if tag := node.ShortTag(); tag != "!!str" && tag != "!!timestamp" && node.Decode(&value) != nil {
		return e.fault(node.Line, "in the %s, a value does not fit its YAML tag", e.kind)
	}
	text, _ := value.(string)
	secretValue := e.kind == "Secret" && e.key(1) == "data"
	// A custom resource may have a caBundle of its own, in any form.
	encoded := secretValue || e.key(0) == "caBundle" && slices.Contains(snapshot.HookKinds, snapshot.HookKind(e.kind)) && !slices.Contains(e.path, "schema")
	if (encoded || e.identifies()) && placeholder.MatchString(text) {
		return e.fault(node.Line, unrendered)
	}
	if encoded && value != nil {
		if _, err := base64.StdEncoding.DecodeString(text); err != nil || text == "" && node.Value != "" {
			if secretValue {
				return e.fault(node.Line, "a value in the Secret's data is not base64; encode it, or move it to stringData")
			}
			return e.fault(node.Line, "the caBundle is not base64; it takes the CA's PEM, encoded once more")
		}
	}
	e.write(value)
	return nil
}

// identifies reports whether the value being written links objects together.
// Braces are at home anywhere else, as in an annotation or a script.
func (e *encoder) identifies() bool {
	if e.whole && len(e.path) > 2 {
		return false // A policy may hold templates of its own, for whole objects.
	}
	switch e.key(1) {
	case "labels", "selector", "matchLabels":
		return true
	case "metadata", "service", "subjects":
		return e.key(0) == "name" || e.key(0) == "namespace"
	}
	return e.key(0) == "secretName" || e.key(0) == "dnsNames"
}
