// Package lists has what package slices lacks.
package lists

import (
	"cmp"
	"slices"
)

// Filter returns the items that match.
func Filter[T any](items []T, match func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if match(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// Find returns the first item that matches, in place, or nil.
func Find[T any](items []T, match func(T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return &items[i]
	}
	return nil
}

// First returns at most the first n items. Appending to them leaves the rest alone.
func First[T any](items []T, n int) []T { return slices.Clip(items[:min(len(items), n)]) }

// Map returns what f makes of each item.
func Map[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

// Set returns the items in order, once each.
func Set[T cmp.Ordered](items []T) []T { return slices.Compact(slices.Sorted(slices.Values(items))) }

// Distinct returns the items in their own order, once each.
func Distinct[T comparable](items []T) []T {
	seen := map[T]bool{}
	return Filter(items, func(item T) bool {
		first := !seen[item]
		seen[item] = true
		return first
	})
}

// Named is an object that a list is sorted and searched by the key of.
type Named interface{ Key() string }

// Search finds the place of a key in a sorted list, and reports whether it is there.
func Search[T Named](sorted []T, key string) (int, bool) {
	return slices.BinarySearchFunc(sorted, key, func(item T, key string) int { return cmp.Compare(item.Key(), key) })
}

// LookUp returns the item of a sorted list that has a key, or the zero value.
func LookUp[T Named](sorted []T, key string) (item T) {
	if i, found := Search(sorted, key); found {
		return sorted[i]
	}
	return item
}

// Insert adds item to a sorted list, and returns the one that is there afterwards: the
// first of a key stands.
func Insert[T Named](sorted *[]T, item T) T {
	i, found := Search(*sorted, item.Key())
	if !found {
		*sorted = slices.Insert(*sorted, i, item)
	}
	return (*sorted)[i]
}
