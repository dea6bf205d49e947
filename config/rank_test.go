package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachLauncherGivesARank(t *testing.T) {
	const slurm = "SLURM_LOCALID=2 SLURM_PROCID=10 SLURM_STEP_TASKS_PER_NODE="
	for name, c := range map[string]struct {
		variables string
		want      Rank
	}{
		"Open MPI": {
			"OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=4 OMPI_COMM_WORLD_RANK=5",
			Rank{1, 4, 5, "OMPI_COMM_WORLD_LOCAL_RANK"},
		},
		"MVAPICH": {"MV2_COMM_WORLD_LOCAL_RANK=1 MV2_COMM_WORLD_RANK=3", Rank{1, 0, 3, "MV2_COMM_WORLD_LOCAL_RANK"}},
		"MPICH":   {"MPI_LOCALRANKID=0 MPI_LOCALNRANKS=2 PMI_RANK=6", Rank{0, 2, 6, "MPI_LOCALRANKID"}},

		"Slurm on a repeated node":  {slurm + "4(x2),3 SLURM_NODEID=1", Rank{2, 4, 10, "SLURM_LOCALID"}},
		"Slurm on the last node":    {slurm + "4(x2),3 SLURM_NODEID=2", Rank{2, 3, 10, "SLURM_LOCALID"}},
		"Slurm with too few tasks":  {slurm + "1", Rank{2, 0, 10, "SLURM_LOCALID"}},
		"Slurm with garbled counts": {slurm + "4(x", Rank{2, 0, 10, "SLURM_LOCALID"}},
		"mpirun that starts Flux": {
			"OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=1 FLUX_TASK_LOCAL_ID=2 FLUX_TASK_RANK=6",
			Rank{2, 0, 6, "FLUX_TASK_LOCAL_ID"},
		},
		"mpirun inside Flux": {
			"OMPI_COMM_WORLD_LOCAL_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2 FLUX_TASK_LOCAL_ID=0",
			Rank{1, 2, 1, "OMPI_COMM_WORLD_LOCAL_RANK"},
		},
		"a script's own LOCAL_RANK": {"LOCAL_RANK=0 SLURM_LOCALID=2", Rank{2, 0, 2, "SLURM_LOCALID"}},
		"PALS with no size":         {"PALS_LOCAL_RANKID=1 PALS_RANKID=5", Rank{1, 0, 5, "PALS_LOCAL_RANKID"}},
		"mpirun inside a batch job": {
			"SLURM_LOCALID=0 SLURM_PROCID=0 OMPI_COMM_WORLD_LOCAL_RANK=1",
			Rank{1, 0, 1, "OMPI_COMM_WORLD_LOCAL_RANK"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			setVariables(t, c.variables)
			rank, err := DetectRank()
			require.NoError(t, err)
			assert.Equal(t, c.want, rank)
		})
	}
}

func TestABadRankIsAnErrorAndNotAFallback(t *testing.T) {
	for variables, want := range map[string]string{
		"OMPI_COMM_WORLD_LOCAL_RANK=one SLURM_LOCALID=0": `OMPI_COMM_WORLD_LOCAL_RANK is "one"`,
		"SLURM_LOCALID=-1":                    `SLURM_LOCALID is "-1"`,
		"MPI_LOCALRANKID=0 PMI_RANK=x":        `PMI_RANK is "x"`,
		"MPI_LOCALRANKID=2 MPI_LOCALNRANKS=2": "MPI_LOCALNRANKS is only 2",
	} {
		t.Run(variables, func(t *testing.T) {
			setVariables(t, variables)
			_, err := DetectRank()
			assert.ErrorContains(t, err, want)
			assert.NotErrorIs(t, err, ErrNoRank)
		})
	}
}

func TestWithoutALauncherThereIsNoRank(t *testing.T) {
	_, err := DetectRank()
	assert.ErrorIs(t, err, ErrNoRank)
	assert.ErrorContains(t, err, "mpirun or srun")
}
