package bufpool

import (
	"errors"
	"slices"
)

// chunk is one piece of the source's memory, a whole number of pages long. Pool.growing guards it.
type chunk struct {
	size  int64
	maker *arena // that counts it as reserved, wherever it goes
	// current is the mapping through which blocks use the chunk. The others are where it has been before. They stay
	// until their addresses are needed, so that moving back costs nothing.
	current  *mapping
	mappings []*mapping
	offered  *plan // that may move it
}

// mapping is where a chunk is, or has been.
type mapping struct {
	segment *segment
	span
	chunk    *chunk
	unmapped bool // by a source that cannot alias, when the chunk left
	vacated  bool // while it lies in addresses that are [vacated]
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

// setCurrent notes that the source has mapped the chunk at some pages, through which blocks will use it.
func (c *chunk) setCurrent(s *segment, pages span) {
	c.current = s.mappingAt(pages.lo)
	if c.current == nil {
		c.current = &mapping{segment: s, span: pages, chunk: c}
		c.mappings = append(c.mappings, c.current)
		s.setMapping(pages, c.current)
	}
	c.current.unmapped = false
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
	if m.unmapped {
		return nil
	}
	m.unmapped = true
	return m.segment.region.Unmap(m.lo, m.size())
}

// release gives the source a chunk that no block can use.
func (c *chunk) release() (err error) {
	for len(c.mappings) != 0 {
		err = errors.Join(err, c.mappings[0].remove())
	}
	return err
}

// newChunk maps new memory at pages that have none.
func newChunk(s *segment, pages span) (*chunk, error) {
	err := s.unmapAll(pages)
	if err == nil {
		err = s.region.Map(pages.lo, pages.size())
	}
	if err != nil {
		return nil, err
	}
	c := &chunk{size: pages.size(), maker: s.arena}
	c.setCurrent(s, pages)
	return c, nil
}

func (c *chunk) hasBeenAt(s *segment, pages span) bool {
	m := s.mappingAt(pages.lo)
	return m != nil && m.chunk == c && m.span == pages
}

func (c *chunk) isMappedAt(s *segment, pages span) bool {
	return c.hasBeenAt(s, pages) && !s.mappingAt(pages.lo).unmapped
}

// move takes an idle chunk to pages that have no memory. If that fails, its current mapping stays, but the source
// may have unmapped it.
func (c *chunk) move(s *segment, pages span, aliases bool) (err error) {
	if !c.hasBeenAt(s, pages) {
		err = s.unmapAll(pages)
	}
	switch {
	case err != nil || c.isMappedAt(s, pages):
	case aliases:
		err = s.region.Alias(pages.lo, c.current.segment.region, c.current.lo, c.size)
	default:
		if err = c.current.unmap(); err == nil {
			err = s.region.Map(pages.lo, c.size)
		}
	}
	if err == nil {
		c.setCurrent(s, pages)
	}
	return err
}

// setUsable lets blocks into the chunk's current mapping, or keeps them out. The caller holds both locks.
func (c *chunk) setUsable(usable bool) { c.current.segment.setMapped(c.current.span, usable) }
