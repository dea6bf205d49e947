package mpitest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Hosts is how many a Network has.
const Hosts = 3

// Network is network namespaces on a bridge of their own, with no way out of it. The last one's link is slow.
type Network struct {
	// MPI puts each rank in a namespace, and has them talk only by TCP.
	MPI
	t    *testing.T
	name string
}

// NewNetwork delays the last host's packets by so many milliseconds each way. It needs root.
func NewNetwork(t *testing.T, delay int) *Network {
	n := &Network{MPI: MPICH(t), t: t, name: fmt.Sprintf("gpuyard-%d-%x-", os.Getpid(), time.Now().UnixNano())}
	for _, tool := range []string{"ip", "vde_switch", "wirefilter"} {
		if _, err := exec.LookPath(tool); err != nil {
			Missing(t, "iproute2, vde-switch and vde-wirefilter")
		}
	}
	if os.Geteuid() != 0 {
		t.Skip("needs root, to make network namespaces")
	}
	hub := n.addNamespace("hub")
	n.ip("-n %s link add bridge0 up type bridge", hub)
	n.ip("-n %s link add bridge1 up type bridge", hub)
	for i := range Hosts {
		host := n.addNamespace(strconv.Itoa(i))
		n.ip("-n %s link add host%d up master bridge%d type veth peer name eth0 netns %s", hub, i, i/(Hosts-1), host)
		n.ip("-n %s address add 10.231.0.%d/24 dev eth0", host, i+1)
		n.ip("-n %s link set eth0 up", host)
		n.ip("-n %s link set lo up", host)
	}
	for i := range 2 {
		n.ip("-n %s tuntap add tap%d mode tap", hub, i)
		n.ip("-n %s link set tap%d up master bridge%d", hub, i, i)
	}
	// The two bridges are joined by a wire that holds packets back, since not every kernel has netem.
	socket := filepath.Join(t.TempDir(), "wire")
	n.start(hub, "vde_switch", "--hub", "--tap", "tap1", "--sock", socket)
	require.Eventually(t, func() bool {
		_, err := os.Stat(filepath.Join(socket, "ctl"))
		return err == nil
	}, time.Minute, 10*time.Millisecond)
	n.start(hub, "wirefilter", "-v", socket+":tap://tap0", "-d", strconv.Itoa(delay))

	n.Env = []string{
		"MPIR_CVAR_NOLOCAL=1", "UCX_TLS=self,tcp", "UCX_NET_DEVICES=eth0", "FI_PROVIDER=tcp", "FI_TCP_IFACE=eth0",
	}
	n.wrapper = []string{"sh", "-c", `exec ip netns exec "$0$PMI_RANK" "$@"`, n.name}
	return n
}

func (n *Network) addNamespace(suffix string) string {
	n.ip("netns add %s", n.name+suffix)
	n.t.Cleanup(func() { n.ip("netns delete %s", n.name+suffix) })
	return n.name + suffix
}

func (n *Network) ip(format string, args ...any) string {
	output, err := exec.Command("ip", strings.Fields(fmt.Sprintf(format, args...))...).CombinedOutput()
	require.NoError(n.t, err, "ip %s: %s", fmt.Sprintf(format, args...), output)
	return string(output)
}

// start runs a program until the test ends. These stop at the end of their input, so that is kept open.
func (n *Network) start(namespace string, program ...string) {
	command := exec.CommandContext(n.t.Context(), "ip", slices.Concat([]string{"netns", "exec", namespace}, program)...)
	_, err := command.StdinPipe()
	require.NoError(n.t, err)
	require.NoError(n.t, command.Start())
	n.t.Cleanup(func() { _ = command.Wait() }) // it has been killed
}

// SlowBytes counts what the last host has received.
func (n *Network) SlowBytes() int {
	text := n.ip("netns exec %s%d cat /sys/class/net/eth0/statistics/rx_bytes", n.name, Hosts-1)
	bytes, err := strconv.Atoi(strings.TrimSpace(text))
	require.NoError(n.t, err)
	return bytes
}
