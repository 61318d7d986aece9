package collect

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenterhook/tenterhook/core/snapshot"
)

func podSpecOf(spec *corev1.PodSpec) snapshot.PodSpec {
	kept := snapshot.PodSpec{ServiceAccount: cmp.Or(spec.ServiceAccountName, "default"), HostNetwork: spec.HostNetwork}
	kept.EmptyDir = slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil })
	for i, container := range slices.Concat(spec.Containers, spec.InitContainers) {
		settings := settingsOf(&container)
		for _, setting := range settings {
			kept.Words = append(kept.Words, setting.value)
		}
		addMounts(&kept, spec.Volumes, &container, settings)
		if security := container.SecurityContext; security != nil && security.Capabilities != nil {
			kept.NetAdmin = kept.NetAdmin || slices.Contains(security.Capabilities.Add, "NET_ADMIN")
		}
		if init := i >= len(spec.Containers); !init || container.RestartPolicy != nil {
			kept.Containers = append(kept.Containers, containerOf(&container, settings, init))
		}
	}
	return kept
}

var (
	portSetting = regexp.MustCompile(`(?i)port|addr|listen|bind|^-p$`)
	portValue   = regexp.MustCompile(`^(?:(?:0\.0\.0\.0|127\.0\.0\.1|localhost|\[::\]|\$\(\w+\))?:)?(\d{2,5})$`)
)

func containerOf(container *corev1.Container, settings []setting, init bool) snapshot.Container {
	kept := snapshot.Container{Name: container.Name, Image: container.Image, Init: init}
	for _, port := range container.Ports {
		port.HostIP, port.Protocol = "", cmp.Or(port.Protocol, corev1.ProtocolTCP)
		kept.Ports = append(kept.Ports, port)
	}
	takers := map[string]string{}
	for _, setting := range settings {
		takers[setting.value] = setting.Name
	}
	for _, setting := range settings {
		if setting.Field == "env" {
			setting.Flag = takers["$("+setting.Name+")"]
		}
		// A bare number is a port only if its name says so; an address always has one.
		if match := portValue.FindStringSubmatch(setting.value); match != nil && (portSetting.MatchString(setting.Name) || portSetting.MatchString(setting.Flag) || match[1] != setting.value) {
			if port, err := strconv.ParseUint(match[1], 10, 16); err == nil && port > 0 {
				setting.Port = int32(port)
				kept.Listeners = append(kept.Listeners, setting.Listener)
			}
		}
	}
	check := func(name string, probe *corev1.Probe) {
		switch {
		case probe == nil:
		case probe.HTTPGet != nil:
			kept.Checks = append(kept.Checks, snapshot.Check{Probe: name, Handler: "httpGet", Port: probe.HTTPGet.Port})
		case probe.TCPSocket != nil:
			kept.Checks = append(kept.Checks, snapshot.Check{Probe: name, Handler: "tcpSocket", Port: probe.TCPSocket.Port})
		case probe.GRPC != nil:
			kept.Checks = append(kept.Checks, snapshot.Check{Probe: name, Handler: "grpc", Port: intstr.FromInt32(probe.GRPC.Port)})
		}
	}
	check("readinessProbe", container.ReadinessProbe)
	check("livenessProbe", container.LivenessProbe)
	check("startupProbe", container.StartupProbe)
	return kept
}

// setting is any flag or variable. Only those that hold a port are kept.
type setting struct {
	snapshot.Listener
	value string
}

// settingsOf reads flags in both the --flag=value and the --flag value form.
func settingsOf(container *corev1.Container) []setting {
	var settings []setting
	flag := ""
	for i, arg := range slices.Concat(container.Command, container.Args) {
		place := snapshot.Listener{Field: "command", Index: i, Name: flag, Text: arg}
		if i >= len(container.Command) {
			place.Field, place.Index = "args", i-len(container.Command)
		}
		flag = ""
		switch name, value, joined := strings.Cut(arg, "="); {
		case !strings.HasPrefix(arg, "-"):
			settings = append(settings, setting{place, arg})
		case joined:
			place.Name = name
			settings = append(settings, setting{place, value})
		default:
			flag = arg
		}
	}
	for i, variable := range container.Env {
		settings = append(settings, setting{snapshot.Listener{Field: "env", Index: i, Name: variable.Name, Text: variable.Value}, variable.Value})
	}
	return settings
}
