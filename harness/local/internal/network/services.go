package network

import (
	"math/rand/v2"
	"net/netip"
	"os"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const (
	byClusterIP = "clusterIP"
	byService   = "service"
)

// services plays kube-proxy.
type services struct {
	services, slices cache.Indexer
}

func serviceIndexers() cache.Indexers {
	return cache.Indexers{byClusterIP: func(object any) ([]string, error) {
		return object.(*corev1.Service).Spec.ClusterIPs, nil
	}}
}

func sliceIndexers() cache.Indexers {
	return cache.Indexers{byService: func(object any) ([]string, error) {
		slice := object.(*discoveryv1.EndpointSlice)
		return []string{slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]}, nil
	}}
}

// newServices knows no Service: the API server runs before it can be watched.
func newServices() *services {
	return &services{
		services: cache.NewIndexer(cache.MetaNamespaceKeyFunc, serviceIndexers()),
		slices:   cache.NewIndexer(cache.MetaNamespaceKeyFunc, sliceIndexers()),
	}
}

// Follow routes ClusterIPs by informers of Services and EndpointSlices.
func (n *Network) Follow(serviceInformer, sliceInformer cache.SharedIndexInformer) error {
	if err := serviceInformer.AddIndexers(serviceIndexers()); err != nil {
		return err
	}
	if err := sliceInformer.AddIndexers(sliceIndexers()); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.services = &services{services: serviceInformer.GetIndexer(), slices: sliceInformer.GetIndexer()}
	return nil
}

func (n *Network) kubeProxy() *services {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.services
}

// pick chooses an endpoint for a ClusterIP and port, and names its namespace.
func (s *services) pick(address netip.AddrPort) (endpoint netip.AddrPort, namespace string, err error) {
	found, err := s.services.ByIndex(byClusterIP, address.Addr().String())
	if err != nil {
		return endpoint, "", err
	}
	for _, object := range found {
		service := object.(*corev1.Service)
		for _, port := range service.Spec.Ports {
			if port.Port == int32(address.Port()) && port.Protocol == corev1.ProtocolTCP {
				endpoint, err = s.pickEndpoint(service, port.Name)
				return endpoint, service.Namespace, err
			}
		}
	}
	// kube-proxy has no rule for it, so the packets go nowhere.
	return endpoint, "", os.ErrDeadlineExceeded
}

func (s *services) pickEndpoint(service *corev1.Service, portName string) (netip.AddrPort, error) {
	found, err := s.slices.ByIndex(byService, service.Namespace+"/"+service.Name)
	if err != nil {
		return netip.AddrPort{}, err
	}
	var ready, draining []netip.AddrPort
	for _, object := range found {
		slice := object.(*discoveryv1.EndpointSlice)
		i := slices.IndexFunc(slice.Ports, func(port discoveryv1.EndpointPort) bool {
			return port.Port != nil && ptr.Deref(port.Name, "") == portName
		})
		if i < 0 || slice.AddressType != discoveryv1.AddressTypeIPv4 {
			continue
		}
		for _, endpoint := range slice.Endpoints {
			ip, err := netip.ParseAddr(endpoint.Addresses[0])
			if err != nil {
				continue
			}
			address := netip.AddrPortFrom(ip, uint16(*slice.Ports[i].Port))
			switch is := endpoint.Conditions; {
			case ptr.Deref(is.Ready, true):
				ready = append(ready, address)
			case ptr.Deref(is.Serving, true) && ptr.Deref(is.Terminating, false):
				draining = append(draining, address)
			}
		}
	}
	if len(ready) == 0 {
		ready = draining
	}
	if len(ready) == 0 {
		return netip.AddrPort{}, syscall.ECONNREFUSED
	}
	return ready[rand.IntN(len(ready))], nil
}

// clusterIPs lists the addresses of a namespace's Services.
func (s *services) clusterIPs(namespace string) []netip.Addr {
	var ips []netip.Addr
	for _, object := range s.services.List() {
		service := object.(*corev1.Service)
		if ip, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil && service.Namespace == namespace {
			ips = append(ips, ip)
		}
	}
	return ips
}
