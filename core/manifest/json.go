package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// parseJSON reads JSON into the tree that YAML gives. The YAML library would
// refuse several values in a row, and surrogate pairs.
func (d *document) parseJSON() ([]*yaml.Node, error) {
	decoder := json.NewDecoder(bytes.NewReader(d.text))
	decoder.UseNumber()
	open, line, counted := []*yaml.Node{{}}, 1, int64(0)
	for {
		token, err := decoder.Token()
		offset := decoder.InputOffset()
		line, counted = line+bytes.Count(d.text[counted:offset], []byte("\n")), offset
		ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		switch {
		case errors.Is(err, io.EOF) && len(open) == 1:
			return open[0].Content, nil
		case ended:
			return nil, d.fault(line, "not valid JSON: it ends too early")
		case err != nil:
			return nil, d.fault(line, "not valid JSON")
		case token == json.Delim('}') || token == json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case len(open) > maxDepth:
			return nil, d.fault(line, tooDeep, maxDepth)
		}
		node, parent := &yaml.Node{Kind: yaml.ScalarNode, Line: line}, open[len(open)-1]
		parent.Content = append(parent.Content, node)
		switch value := token.(type) {
		case json.Delim:
			node.Kind, open = yaml.SequenceNode, append(open, node)
			if value == '{' {
				node.Kind = yaml.MappingNode
			}
		case string:
			node.Value, node.Style = value, yaml.DoubleQuotedStyle
		case nil:
			node.Value = "null"
		default:
			node.Value = fmt.Sprint(value)
		}
	}
}
