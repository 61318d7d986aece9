// Package junit writes test results in the XML format that CI systems read.
package junit

import (
	"encoding/xml"
	"fmt"
	"os"
	"strconv"
	"time"
)

// Suite is a named group of cases.
type Suite struct {
	Name  string
	Cases []Case
}

// Case is one test. It passed unless it has a Failure or was Skipped. Its text
// may hold any bytes: what XML cannot carry is replaced.
type Case struct {
	Name     string
	Duration time.Duration
	// Failure and Skipped give the reason.
	Failure, Skipped string
	Output           string
}

type totals struct {
	Tests    int     `xml:"tests,attr"`
	Failures int     `xml:"failures,attr"`
	Skipped  int     `xml:"skipped,attr"`
	Time     seconds `xml:"time,attr"`
}

func (t *totals) count(c Case) {
	t.Tests++
	t.Time += seconds(c.Duration)
	if c.Failure != "" {
		t.Failures++
	} else if c.Skipped != "" {
		t.Skipped++
	}
}

type seconds time.Duration

func (s seconds) MarshalText() ([]byte, error) {
	return strconv.AppendFloat(nil, time.Duration(s).Seconds(), 'f', 3, 64), nil
}

type testSuites struct {
	XMLName xml.Name `xml:"testsuites"`
	totals
	Suites []testSuite `xml:"testsuite"`
}

type testSuite struct {
	Name string `xml:"name,attr"`
	totals
	Cases []testCase `xml:"testcase"`
}

type testCase struct {
	Name    string  `xml:"name,attr"`
	Class   string  `xml:"classname,attr"`
	Time    seconds `xml:"time,attr"`
	Failure *reason `xml:"failure"`
	Skipped *reason `xml:"skipped"`
	Output  string  `xml:"system-out,omitempty"`
}

// reason is given twice, because some readers show the one and some the other.
type reason struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// WriteFile writes the suites as one document.
func WriteFile(path string, suites ...Suite) error {
	var document testSuites
	for _, suite := range suites {
		out := testSuite{Name: suite.Name}
		for _, c := range suite.Cases {
			document.count(c)
			out.count(c)
			entry := testCase{Name: c.Name, Class: suite.Name, Time: seconds(c.Duration), Output: c.Output}
			if c.Failure != "" {
				entry.Failure = &reason{c.Failure, c.Failure}
			} else if c.Skipped != "" {
				entry.Skipped = &reason{c.Skipped, c.Skipped}
			}
			out.Cases = append(out.Cases, entry)
		}
		document.Suites = append(document.Suites, out)
	}
	body, err := xml.MarshalIndent(document, "", "  ")
	if err == nil {
		err = os.WriteFile(path, []byte(xml.Header+string(body)+"\n"), 0o644)
	}
	if err != nil {
		return fmt.Errorf("write the JUnit file %s: %w", path, err)
	}
	return nil
}
