package junit_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/tenterhook/tenterhook/internal/junit"
)

func TestWriteFileCountsCasesAndKeepsTextAsText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "junit.xml")
	err := junit.WriteFile(path,
		junit.Suite{Name: "1.33.4", Cases: []junit.Case{
			{Name: "a", Duration: 1500 * time.Millisecond, Output: "\x1b[2J\x00\xff]]></system-out>"},
			{Name: "b", Duration: time.Microsecond, Failure: `"><x/>`},
		}},
		junit.Suite{Name: "1.34.3", Cases: []junit.Case{{Name: "a", Skipped: "needs kind"}}},
	)
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	const want = `<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="3" failures="1" skipped="1" time="1.500">
  <testsuite name="1.33.4" tests="2" failures="1" skipped="0" time="1.500">
    <testcase name="a" classname="1.33.4" time="1.500">
      <system-out>` + "\ufffd[2J\ufffd\ufffd" + `]]&gt;&lt;/system-out&gt;</system-out>
    </testcase>
    <testcase name="b" classname="1.33.4" time="0.000">
      <failure message="&#34;&gt;&lt;x/&gt;">&#34;&gt;&lt;x/&gt;</failure>
    </testcase>
  </testsuite>
  <testsuite name="1.34.3" tests="1" failures="0" skipped="1" time="0.000">
    <testcase name="a" classname="1.34.3" time="0.000">
      <skipped message="needs kind">needs kind</skipped>
    </testcase>
  </testsuite>
</testsuites>
`
	if string(got) != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
