# One process that drives every NVIDIA GPU of a node.

backend: cuda            # fail if CUDA is absent, rather than run on something slower

# An index can mean different cards in different tools. To be sure of a card, list its UUID or
# PCI address from devctl list, as in [GPU-8f3a1c2e, "0000:3b:00.0"].
devices: all

queues: [compute, copy]  # halos move on one while the interior computes on the other

pool:
  initial: 1GiB          # reserved at start-up; devctl tune finds the figure for your program
  max: 90%               # the rest is for the context and for libraries such as cuBLAS

pinned:
  initial: 64MiB
