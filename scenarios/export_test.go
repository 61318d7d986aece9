package scenarios

import "github.com/tenterhook/tenterhook/fixtures/kube"

// Objects lists what [InstallFixtures] creates.
func (s *Stage) Objects() []kube.Object {
	objects := s.Fixture.Objects()
	for _, neighbour := range s.neighbours {
		objects = append(objects, neighbour.Objects()...)
	}
	return objects
}
