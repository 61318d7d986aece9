package neighbours

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// invariant must hold of a namespace's pods at every moment. A look afterwards
// would miss an outage that has ended.
type invariant struct {
	pods corev1client.PodInterface
	// judge describes what is wrong with the pods now, or returns nothing.
	judge  func(first, now []corev1.Pod) string
	breach atomic.Pointer[string]
}

func (s *site) always(judge func(first, now []corev1.Pod) string) {
	s.invariants = append(s.invariants, &invariant{pods: s.others.CoreV1().Pods(s.app.Namespace), judge: judge})
}

func (i *invariant) watch(ctx context.Context) error {
	first, err := i.pods.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, first.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: i.pods.Watch})
	if err != nil {
		return fmt.Errorf("watch pods: %w", err)
	}
	go func() {
		now := slices.Clone(first.Items)
		for event := range watcher.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			if !ok {
				i.breach.CompareAndSwap(nil, new(fmt.Sprint("the pods could not be watched: ", event.Object)))
				continue
			}
			now = slices.DeleteFunc(now, func(p corev1.Pod) bool { return p.UID == pod.UID })
			if event.Type != watch.Deleted {
				now = append(now, *pod)
			}
			if breach := i.judge(first.Items, now); breach != "" {
				i.breach.CompareAndSwap(nil, &breach)
			}
		}
	}()
	return nil
}
