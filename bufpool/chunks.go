package bufpool

import (
	"errors"
	"slices"
)

// chunk is one piece of the source's memory, a whole number of pages long. Pool.growing guards it.
type chunk struct {
	size  int64
	maker *arena // that counts it as reserved, wherever it goes
	// home is the mapping through which blocks use the chunk. The others are where it has been before. They stay
	// until their addresses are needed, so that moving back costs nothing.
	home     *mapping
	mappings []*mapping
	offered  *layout // that may move it
}

// mapping is where a chunk is, or has been.
type mapping struct {
	segment *segment
	span
	chunk *chunk
	real  bool // false once the source has unmapped it, as one that cannot alias does when the chunk leaves
}

// mappingAt is the mapping that covers an address, or nil.
func (s *segment) mappingAt(at int64) *mapping {
	if page := at >> s.pageLog; page < int64(len(s.mappings)) {
		return s.mappings[page]
	}
	return nil
}

// mappingsIn yields the mappings that touch some bytes, by address.
func (s *segment) mappingsIn(bytes span, yield func(*mapping)) {
	end := min(bytes.hi, int64(len(s.mappings))<<s.pageLog)
	for at := roundDown(bytes.lo, 1<<s.pageLog); at < end; {
		if m := s.mappingAt(at); m != nil {
			at = m.hi
			yield(m)
		} else {
			at += 1 << s.pageLog
		}
	}
}

func (s *segment) setMapping(pages span, m *mapping) {
	lo, hi := int(pages.lo>>s.pageLog), int(pages.hi>>s.pageLog)
	s.mappings = append(s.mappings, make([]*mapping, max(0, hi-len(s.mappings)))...)
	for page := lo; page < hi; page++ {
		s.mappings[page] = m
	}
}

// settle makes pages that the source has just mapped the chunk's home.
func (c *chunk) settle(s *segment, pages span) {
	c.home = s.mappingAt(pages.lo)
	if c.home == nil {
		c.home = &mapping{segment: s, span: pages, chunk: c}
		c.mappings = append(c.mappings, c.home)
		s.setMapping(pages, c.home)
	}
	c.home.real = true
}

// unmapAll removes the mappings that touch some bytes.
func (s *segment) unmapAll(bytes span) (err error) {
	s.mappingsIn(bytes, func(m *mapping) { err = errors.Join(err, m.remove()) })
	return err
}

func (m *mapping) remove() error {
	m.segment.setMapping(m.span, nil)
	m.chunk.mappings = slices.DeleteFunc(m.chunk.mappings, func(other *mapping) bool { return other == m })
	return m.unmap()
}

func (m *mapping) unmap() error {
	if !m.real {
		return nil
	}
	m.real = false
	return m.segment.region.Unmap(m.lo, m.size())
}

// release gives the source a chunk that no block can use.
func (c *chunk) release() (err error) {
	for len(c.mappings) != 0 {
		err = errors.Join(err, c.mappings[0].remove())
	}
	return err
}

// newChunk maps new memory at pages that are no chunk's home.
func newChunk(s *segment, pages span) (*chunk, error) {
	err := s.unmapAll(pages)
	if err == nil {
		err = s.region.Map(pages.lo, pages.size())
	}
	if err != nil {
		return nil, err
	}
	c := &chunk{size: pages.size(), maker: s.arena}
	c.settle(s, pages)
	return c, nil
}

func (c *chunk) hasBeenAt(s *segment, pages span) bool {
	m := s.mappingAt(pages.lo)
	return m != nil && m.chunk == c && m.span == pages
}

func (c *chunk) isMappedAt(s *segment, pages span) bool {
	return c.hasBeenAt(s, pages) && s.mappingAt(pages.lo).real
}

// move takes an idle chunk to pages that are no chunk's home. If that fails, its home is where it was, but may no
// longer be real.
func (c *chunk) move(s *segment, pages span, aliases bool) (err error) {
	if !c.hasBeenAt(s, pages) {
		err = s.unmapAll(pages)
	}
	switch {
	case err != nil || c.isMappedAt(s, pages):
	case aliases:
		err = s.region.Alias(pages.lo, c.home.segment.region, c.home.lo, c.size)
	default:
		if err = c.home.unmap(); err == nil {
			err = s.region.Map(pages.lo, c.size)
		}
	}
	if err == nil {
		c.settle(s, pages)
	}
	return err
}

// setUsable lets blocks into the chunk's home, or keeps them out. The caller holds both locks.
func (c *chunk) setUsable(usable bool) { c.home.segment.setMapped(c.home.span, usable) }
