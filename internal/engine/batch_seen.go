package engine

// seenPrefixes remembers the hashes of the sequences of shapes that have come lately. A hash has one row, where it
// pushes out the oldest, so the table never grows and a look costs one line of the cache.
type seenPrefixes [2048][8]uint64

// awaited is the bit of an entry which says that another queue has needed the sequence's last command sooner than the
// rest of its window. What is held is then submitted there.
const awaited = 1

func (s *seenPrefixes) row(hash uint64) *[8]uint64 { return &s[hash>>32%uint64(len(s))] }

func (s *seenPrefixes) find(hash uint64) *uint64 {
	row := s.row(hash)
	for i := range row {
		if row[i]|awaited == hash|awaited {
			return &row[i]
		}
	}
	return nil
}

// add notes a hash, and reports what was known of it.
func (s *seenPrefixes) add(hash uint64) (known, isAwaited bool) {
	if entry := s.find(hash); entry != nil {
		return true, *entry&awaited != 0
	}
	row := s.row(hash)
	copy(row[1:], row[:])
	row[0] = hash &^ awaited
	return false, false
}

func (s *seenPrefixes) markAwaited(hash uint64) {
	if entry := s.find(hash); entry != nil {
		*entry |= awaited
	}
}

func (s *seenPrefixes) forget(hash uint64) {
	if entry := s.find(hash); entry != nil {
		*entry = 0
	}
}
