package devmgr

// Route is how a copy travels between the memories of two devices.
type Route string

// The routes.
const (
	RouteLocal  Route = "local"  // within one physical device
	RoutePeer   Route = "peer"   // straight from one to the other
	RouteStaged Route = "staged" // through pinned host memory, in a pipeline
)

// Route tells how copies travel between this device's memory and another's, in either direction. The first time that
// it or a copy asks about two devices that claim peer access, it blocks while a test pattern is sent each way. If
// that fails, copies are staged after one warning; but if copy.route demands peer copies, it returns an error.
func (d *Device) Route(other *Device) (Route, error) {
	if other == nil || other.manager != d.manager {
		return "", d.wrap("Route", invalid("the other device is nil or belongs to another manager"))
	}
	if d.manager.core().Calls.Refused() {
		return "", d.wrap("Route", ErrClosed)
	}
	route, err := d.core().RouteTo(other.core())
	return Route(route), d.wrap("Route", err)
}
