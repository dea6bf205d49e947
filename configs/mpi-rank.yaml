# One MPI rank for each device. Give every rank this same file:
#   GPUYARD_CONFIG=mpi-rank.yaml mpirun -n 4 ./program
#   GPUYARD_CONFIG=mpi-rank.yaml srun --ntasks-per-node=4 ./program

backend: auto
devices: local-rank      # each rank opens only the device that matches its rank on the node
queues: [compute, copy]

pool:
  max: 90%               # ranks that share a device divide a share, but not a number of bytes

# To record a timeline for each rank:
# timeline:
#   file: "timeline-{rank}.json"
