package node

import (
	"io/fs"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestExpand(t *testing.T) {
	env := map[string]string{"A": "1", "B": "$(A)", "EMPTY": ""}
	for text, want := range map[string]string{
		"--port=$(A)$(A)": "--port=11",
		"$(B)":            "$(A)",
		"$$(A) $$$(A)":    "$(A) $1",
		"$(EMPTY)$(NONE)": "$(NONE)",
		"$A $(A $":        "$A $(A $",
	} {
		if got := expand(text, env); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestRootFS(t *testing.T) {
	w := &worker{}
	mountVolumes := func(text string) {
		w.volumes.Store(&volumes{"v": {"key": []byte(text), "dir/deep": []byte(text), "dirty": []byte(text)}, "empty": {}})
	}
	mountVolumes("old")
	root := w.rootFS(&corev1.Container{VolumeMounts: []corev1.VolumeMount{
		{Name: "empty", MountPath: "/whole/dir"},
		{Name: "v", MountPath: "/whole/"},
		{Name: "v", MountPath: "/etc/file", SubPath: "key"},
		{Name: "v", MountPath: "relative", SubPathExpr: "$(SUB)"},
		{Name: "v", MountPath: "/etc/typo", SubPath: "kye"},
	}}, map[string]string{"SUB": "dir"})
	mountVolumes("new")

	for name, want := range map[string]string{
		"whole/key":      "new",
		"etc/file":       "old",
		"relative/deep":  "old",
		"relative/ty":    "open relative/ty: no such file or directory",
		"whole/dir/deep": "open whole/dir/deep: no such file or directory",
		"etc/typo":       "read etc/typo: is a directory",
	} {
		data, err := fs.ReadFile(root, name)
		if err != nil {
			data = []byte(err.Error())
		}
		if string(data) != want {
			t.Errorf("%s gave %q, want %q", name, data, want)
		}
	}
}

func TestLogKeepsItsEnd(t *testing.T) {
	log := newLogBuffer()
	for range keptLines {
		_, _ = log.Write([]byte("early\n"))
	}
	_, position, _ := log.from(0)
	_, _ = log.Write([]byte("late\nlast\n"))
	if all, _, _ := log.from(0); len(all) != keptLines {
		t.Errorf("%d lines kept, want %d", len(all), keptLines)
	}
	if rest, _, _ := log.from(position); len(rest) != 2 || rest[0].text != "late\n" {
		t.Errorf("a follower got %v", rest)
	}
}
