package backend

// Withdrawer is a Context whose Share also turns on access that other libraries in the process may come to rely on.
type Withdrawer interface {
	// Withdraw is Unshare that leaves that access on.
	Withdraw(peer int) error
}
