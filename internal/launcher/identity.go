package launcher

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// identity is the same for all of a job's ranks on this node, and differs from that of any other job that is running.
func (j Job) identity() string {
	var values []string
	for _, name := range j.launcher.job {
		values = append(values, variable(name))
	}
	if len(values) == 0 || slices.Contains(values, "") {
		values = []string{"started by", launcherProcess(j.Variable)}
	}
	return fmt.Sprint(j.Launcher, j.LocalRanks(), values)
}

// launcherProcess gives the id of the process that started this rank. Wrapper scripts may stand in between, so it is
// the nearest ancestor that does not have the variable of the local rank as this process has it.
func launcherProcess(rankVariable string) string {
	inherited := rankVariable + "=" + os.Getenv(rankVariable)
	for pid := fmt.Sprint(os.Getppid()); ; {
		environment, _ := os.ReadFile("/proc/" + pid + "/environ") // a daemon's may be unreadable, which ends the search
		if !slices.Contains(strings.Split(string(environment), "\x00"), inherited) {
			return pid
		}
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		_, rest, _ := strings.Cut(string(status), "\nPPid:")
		if _, err := fmt.Sscan(rest, &pid); err != nil {
			return pid
		}
	}
}
