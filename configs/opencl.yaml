# OpenCL GPUs, or a CPU through PoCL.

backend: opencl          # fail if there is no OpenCL device, rather than run on something else
devices: all             # the GPUs, or CPUs if there are none; or a list, where 2 is opencl:2 in devctl list
queues: [compute, copy]

pool:
  max: 75%               # a CPU or an integrated GPU shares its memory with the host

kernels:
  cache: auto            # keep compiled kernels, since an OpenCL build can take seconds
