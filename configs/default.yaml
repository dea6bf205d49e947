# gpuyard's defaults, with every key. Each is optional, so delete what you do not change.
# A variable overrides the file: GPUYARD_POOL_MAX sets pool.max, and so on.
# Check your changes with: devctl config check FILE

backend: auto            # auto | cuda | opencl | host
devices: all             # all | local-rank | a list of indexes, UUIDs or PCI addresses
split: 1                 # logical devices for each selected one, to try multi-GPU code; they divide pool.max
ranks_per_device: auto   # processes that share each device and divide a percentage pool.max; auto finds out
devices_per_rank: auto   # with local-rank: how many devices each rank takes; auto is one
queues: [compute, copy]  # made once on every device
wait: auto               # auto | spin | sleep: how long the host spins when it waits for a GPU
debug: false             # look for overruns and unwritten memory; slow

# Device memory, for each device. A size is bytes (1.5GiB, 512MB) or a share of the device's memory.
pool:
  initial: 0             # reserved when the device opens
  max: 90%               # never reserve more than this
  growth: auto           # auto | pages | slabs
  log: ""                # a file that records every allocation, for devctl replay and devctl tune
  sites: false           # record where each buffer was allocated

# Page-locked host memory, for each device. A share is of the host's memory.
# Both sizes are lowered if the node's devices and ranks would together pin too much.
pinned:
  initial: 0
  max: 25%

# The host backend, which runs on the CPU and needs no driver.
host:
  devices: 2
  memory: 4GiB           # of each device; costs nothing until it is touched

copy:
  route: auto            # auto | peer | staged: how data moves between two devices

kernels:
  cache: auto            # auto | off | a directory: where compiled kernels are kept
  defines: {}            # macros for every build, as in {BLOCK_X: 16}
  include: []            # directories searched by #include

timeline:
  file: ""               # a file that records what ran when, for devctl timeline and Perfetto
  spans: 65536           # the most spans in flight; further ones are dropped and counted

# The job that group.World spans.
mpi:
  library: ""            # MPI's shared library, such as libmpi.so.12, where the launcher does not tell
  timeout: auto          # seconds without a sign of life before a rank counts as dead; auto is 10
