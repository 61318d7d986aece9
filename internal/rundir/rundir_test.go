package rundir

import (
	"os"
	"sync"
	"testing"
)

func isolate(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
}

func TestOnlyAnOwnerlessDirectoryIsAbandoned(t *testing.T) {
	isolate(t)
	dir, err := Create("local")
	if err != nil {
		t.Fatal(err)
	}
	if found, err := Abandoned(); len(found) != 0 || err != nil {
		t.Fatalf("with its owner alive: %v, %v", found, err)
	}
	if err := dir.lock.Unlock(); err != nil {
		t.Fatal(err)
	}
	found, err := Abandoned()
	if len(found) != 1 || found[0].Name() != dir.Name() || found[0].Backend() != "local" {
		t.Fatalf("with its owner gone: %v, %v", found, err)
	}
	if err := found[0].Remove(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(dir.Path); !os.IsNotExist(err) {
		t.Errorf("after removal: %v", err)
	}
}

func TestDirectoriesComingAndGoingAreNotAbandoned(t *testing.T) {
	isolate(t)
	var owners sync.WaitGroup
	defer owners.Wait()
	for range 4 {
		owners.Go(func() {
			for range 50 {
				dir, err := Create("local")
				if err == nil {
					err = dir.Remove()
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 200 {
		if found, err := Abandoned(); len(found) != 0 || err != nil {
			t.Fatalf("got %v, %v", found, err)
		}
	}
}
