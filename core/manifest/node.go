package manifest

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// extent is what a node amounts to once its aliases are expanded.
type extent struct{ bytes, depth int }

// limiter holds documents to the limits, without expanding anything. Code that
// follows aliases may run only on a tree that has passed it.
type limiter struct {
	// aliased counts the bytes that aliases stand for, over all documents.
	aliased int
	// anchors holds the anchored nodes that have been measured to their end.
	anchors map[*yaml.Node]extent
}

// nodeCost is what a node counts for, beside its text.
const nodeCost = 16

func (l *limiter) check(d *document) error {
	l.anchors = map[*yaml.Node]extent{}
	for _, root := range d.roots {
		if _, err := l.measure(d, root, 0); err != nil {
			return err
		}
	}
	return nil
}

func (l *limiter) measure(d *document, node *yaml.Node, depth int) (extent, error) {
	size := extent{nodeCost + len(node.Value), 1}
	if node.Kind == yaml.AliasNode {
		var ended bool
		if size, ended = l.anchors[node.Alias]; !ended {
			return size, d.fault(node.Line, "an alias refers to a value that contains it")
		}
		if l.aliased += size.bytes; l.aliased > maxAliased {
			return size, d.fault(node.Line, "the aliases stand for more than the limit of %d MiB", maxAliased>>20)
		}
	}
	if depth+size.depth > maxDepth {
		return size, d.fault(node.Line, tooDeep, maxDepth)
	}
	for i, child := range node.Content {
		inner, err := l.measure(d, child, depth+1)
		if err != nil {
			return size, err
		}
		switch {
		case node.Kind != yaml.MappingNode || i%2 == 1:
		case child.Kind == yaml.MappingNode:
			// To YAML, {{ .Values.name }} is a mapping whose key is a mapping.
			return size, d.fault(child.Line, unrendered)
		case child.Style == 0 && strings.HasPrefix(child.Value, "\u00a0"):
			// And what only looks indented is a key of the level above.
			return size, d.fault(child.Line, noBreakSpace)
		}
		size = extent{size.bytes + inner.bytes, max(size.depth, inner.depth+1)}
	}
	if node.Anchor != "" {
		l.anchors[node] = size
	}
	return size, nil
}

func resolved(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// fields returns the values of a mapping, with its merge keys applied, or nil for
// anything else. Of a key that is written twice the last stands, as for kubectl.
func fields(node *yaml.Node) map[string]*yaml.Node {
	if node = resolved(node); node == nil || node.Kind != yaml.MappingNode {
		return nil
	}
	values := make(map[string]*yaml.Node, len(node.Content)/2)
	var merged []*yaml.Node
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := resolved(node.Content[i]), resolved(node.Content[i+1])
		switch {
		case key.Tag != "!!merge":
			values[key.Value] = value
		case value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		default:
			merged = append(merged, value)
		}
	}
	for _, source := range merged {
		for key, value := range fields(source) {
			if values[key] == nil {
				values[key] = value
			}
		}
	}
	return values
}

// find follows keys down from a node, and returns nil where they lead nowhere.
func find(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		node = fields(node)[key]
	}
	return node
}

// textOf is the value of a scalar, and empty for null or anything else.
func textOf(node *yaml.Node) string {
	if node == nil || node.ShortTag() == "!!null" {
		return ""
	}
	return node.Value
}
