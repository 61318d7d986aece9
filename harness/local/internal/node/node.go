// Package node is the local cluster's scheduler and kubelet. It runs the fixture
// server in this process, and reports on it in the kubelet's words.
package node

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	coreinformers "k8s.io/client-go/informers/core/v1"
	discoveryinformers "k8s.io/client-go/informers/discovery/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/tenterhook/tenterhook/harness/local/internal/network"
)

var nodeIP = netip.MustParseAddr(network.NodeIP)

// Config describes a node.
type Config struct {
	API *rest.Config
	// APIAddress is where the API server really listens.
	APIAddress string
	// ClientCA issued the certificate with which the API server asks for logs.
	ClientCA *x509.Certificate
	Version  string
	Network  *network.Network
	Log      io.Writer
}

// Node is a running node.
type Node struct {
	Config
	client             kubernetes.Interface
	binder             kubernetes.Interface
	kubelet, scheduler recorder
	pods               corelisters.PodLister
	services           corelisters.ServiceLister
	nodes              corelisters.NodeLister

	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	workers map[types.UID]*worker
	// placed holds the pods that take up room on the node.
	placed   map[types.UID]*corev1.Pod
	watchers map[topic]map[*worker]struct{}
}

// topic is something that a pod's worker can wait for a change in.
type topic struct{ resource, namespace, name string }

// room changes with the Node object, and when a pod comes or goes.
var room = topic{resource: "nodes"}

// Start registers the node and returns once it takes pods. The context bounds
// the start only.
func Start(ctx context.Context, config Config) (*Node, error) {
	// With a logger in the context, client-go leaves the global one alone.
	logger := textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(config.Log)))
	life, cancel := context.WithCancel(klog.NewContext(context.WithoutCancel(ctx), logger))
	n := &Node{
		Config:   config,
		cancel:   cancel,
		workers:  map[types.UID]*worker{},
		placed:   map[types.UID]*corev1.Pod{},
		watchers: map[topic]map[*worker]struct{}{},
	}
	if err := n.start(klog.NewContext(ctx, logger), life); err != nil {
		n.Stop()
		return nil, fmt.Errorf("start node %s: %w", network.NodeName, err)
	}
	return n, nil
}

func (n *Node) start(ctx, life context.Context) (err error) {
	api := rest.CopyConfig(n.API)
	api.UserAgent = "kubelet/v" + n.Version + " (tenterhook)"
	api.WarningHandler = rest.NoWarnings{}
	api.ContentType = runtime.ContentTypeProtobuf
	if n.client, err = kubernetes.NewForConfig(api); err != nil {
		return err
	}
	metadataClient, err := metadata.NewForConfig(api)
	if err != nil {
		return err
	}
	// Hooks see who asks, and may tell the scheduler from a kubelet.
	api.Impersonate = rest.ImpersonationConfig{UserName: "system:kube-scheduler"}
	if n.binder, err = kubernetes.NewForConfig(api); err != nil {
		return err
	}
	n.kubelet = n.newRecorder(life, corev1.EventSource{Component: "kubelet", Host: network.NodeName})
	n.scheduler = n.newRecorder(life, corev1.EventSource{Component: corev1.DefaultSchedulerName})
	if err := n.register(ctx); err != nil {
		return err
	}
	return n.watch(ctx, life, metadataClient)
}

func (n *Node) watch(ctx, life context.Context, metadataClient metadata.Interface) error {
	pods := coreinformers.NewPodInformer(n.client, "", 0, nil)
	nodes := coreinformers.NewNodeInformer(n.client, 0, nil)
	services := coreinformers.NewServiceInformer(n.client, "", 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	endpointSlices := discoveryinformers.NewEndpointSliceInformer(n.client, "", 0, cache.Indexers{})
	n.pods = corelisters.NewPodLister(pods.GetIndexer())
	n.nodes = corelisters.NewNodeLister(nodes.GetIndexer())
	n.services = corelisters.NewServiceLister(services.GetIndexer())
	errs := []error{
		n.Network.Follow(services, endpointSlices),
		n.serve(life),
		n.followPods(life, pods),
		onChange(nodes, func(cache.ObjectName) { n.notify(room) }),
	}
	informers := []cache.SharedIndexInformer{pods, nodes, services, endpointSlices}
	// These two only say when to read again. Contents come straight from the API
	// server, so a new pod never sees a Secret older than itself.
	for _, resource := range []string{secrets, configMaps} {
		informer := metadatainformer.NewFilteredMetadataInformer(metadataClient, corev1.SchemeGroupVersion.WithResource(resource), "", 0, nil, nil).Informer()
		errs = append(errs, onChange(informer, func(o cache.ObjectName) { n.notify(topic{resource, o.Namespace, o.Name}) }))
		informers = append(informers, informer)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	var synced []cache.DoneChecker
	for _, informer := range informers {
		n.running.Go(func() { informer.RunWithContext(life) })
		synced = append(synced, informer.HasSyncedChecker())
	}
	if !cache.WaitFor(ctx, "", synced...) {
		return context.Cause(ctx)
	}
	return nil
}

func onChange(informer cache.SharedIndexInformer, changed func(cache.ObjectName)) error {
	handle := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			changed(name)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    handle,
		UpdateFunc: func(_, object any) { handle(object) },
		DeleteFunc: handle,
	})
	return err
}

// followPods keeps one worker for each pod.
func (n *Node) followPods(ctx context.Context, informer cache.SharedIndexInformer) error {
	update := func(object any) {
		pod := object.(*corev1.Pod)
		n.mu.Lock()
		defer n.mu.Unlock()
		if w := n.workers[pod.UID]; w != nil {
			w.wake()
		} else if concernsNode(pod) {
			w = newWorker(n, pod)
			n.workers[pod.UID] = w
			n.running.Go(func() { w.run(ctx) })
		}
	}
	remove := func(object any) {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		if w := n.worker(object.(*corev1.Pod).UID); w != nil {
			w.wake()
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: update,
		// After a lapse in the watch, an update can be another pod of the same name.
		UpdateFunc: func(old, object any) { remove(old); update(object) },
		DeleteFunc: remove,
	})
	return err
}

func concernsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == network.NodeName || pod.Spec.NodeName == "" && pod.Spec.SchedulerName == corev1.DefaultSchedulerName
}

func (n *Node) worker(uid types.UID) *worker {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.workers[uid]
}

// subscribe comes before the read that it concerns, so that no change is missed.
func (n *Node) subscribe(w *worker, t topic) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.watchers[t] == nil {
		n.watchers[t] = map[*worker]struct{}{}
	}
	n.watchers[t][w] = struct{}{}
	w.topics[t] = struct{}{}
}

func (n *Node) unsubscribe(w *worker, t topic) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(w.topics, t)
	if delete(n.watchers[t], w); len(n.watchers[t]) == 0 {
		delete(n.watchers, t)
	}
}

func (n *Node) notify(t topic) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for w := range n.watchers[t] {
		w.mounted.Store(false)
		w.wake()
	}
}

func (n *Node) forget(w *worker) {
	for t := range w.topics {
		n.unsubscribe(w, t)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.workers, w.uid)
}

// Stop ends every container, and leaves the pods' objects as they are.
func (n *Node) Stop() {
	n.cancel()
	n.running.Wait()
}
