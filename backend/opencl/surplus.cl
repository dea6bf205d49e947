// A launch whose range is not whole groups is rounded up, and its global offset is the number of items that this adds.
// The offset is the one thing that every function can read with no parameter. These lines go ahead of the source, and
// hide it again: ids start at 0, and the size is that of the range. The kernel's entry sends the surplus items away.
__attribute__((__always_inline__)) size_t gpuyard_global_id(uint gpuyard_axis) {
    return get_group_id(gpuyard_axis) * get_local_size(gpuyard_axis) + get_local_id(gpuyard_axis);
}

// NVIDIA's own get_global_size wraps round at 2^31.
__attribute__((__always_inline__)) size_t gpuyard_global_size(uint gpuyard_axis) {
    return get_num_groups(gpuyard_axis) * get_local_size(gpuyard_axis) - get_global_offset(gpuyard_axis);
}

__attribute__((__always_inline__)) size_t gpuyard_global_offset(uint gpuyard_axis) { return 0; }

#undef get_global_id
#undef get_global_size
#undef get_global_offset
#define get_global_id gpuyard_global_id
#define get_global_size gpuyard_global_size
#define get_global_offset gpuyard_global_offset
