package devmgr

import (
	"context"
	"errors"
)

// Each calls f for every device, each on a goroutine of its own, and waits for them all. The first error cancels the
// context that the others were given. It returns every error but those that this cancelling caused.
func (m *Manager) Each(ctx context.Context, f func(ctx context.Context, d *Device) error) error {
	if ctx == nil || f == nil {
		return wrap("Each", invalid("the context or the function is nil"))
	}
	shared, cancel := context.WithCancel(ctx)
	defer cancel()
	asCaller := m.core().OnBehalf()
	return inParallel(m.devices, func(d *Device) error {
		err := asCaller(func() error { return f(shared, d) })
		if err == nil || errors.Is(err, context.Canceled) && shared.Err() != nil && ctx.Err() == nil {
			return nil
		}
		cancel()
		if named := (*Error)(nil); errors.As(err, &named) {
			return err
		}
		return d.wrap("Each", err)
	})
}

// Divide gives the items from lo up to hi that fall to one of several parts, such as a device or a rank, when n are
// shared out in order and as evenly as can be. A part that is not one of 0 to parts-1 gets none.
func Divide(n, part, parts int) (lo, hi int) {
	if n <= 0 || part < 0 || part >= parts {
		return 0, 0
	}
	each, extra := n/parts, n%parts
	return part*each + min(part, extra), (part+1)*each + min(part+1, extra)
}
