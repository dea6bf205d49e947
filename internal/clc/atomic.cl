// gpuyard_atomic_add for OpenCL drivers: the hardware's instruction where the compiler offers it, else a loop.
#define gpuyard_add(space, T) \
    static inline __attribute__((overloadable)) T gpuyard_atomic_add(volatile space T *p, T term)
#define gpuyard_by_ptx(space, T, instruction, reg) gpuyard_add(space, T) { \
    T old; \
    __asm__ volatile(instruction " %0, [%1], %2;" : "=" reg(old) : "l"((ulong)p), reg(term) : "memory"); \
    return old; \
}
#define gpuyard_by_extension(space, T, scope) gpuyard_add(space, T) { \
    return atomic_fetch_add_explicit((volatile space atomic_##T *)p, term, memory_order_relaxed, scope); \
}
#define gpuyard_by_loop(space, T, Word, exchange) gpuyard_add(space, T) { \
    Word old, seen = as_##Word(*p); \
    do { \
        old = seen; \
        seen = exchange((volatile space Word *)p, old, as_##Word(as_##T(old) + term)); \
    } while (seen != old); \
    return as_##T(old); \
}
#if defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define gpuyard_instinct
#endif

#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
gpuyard_by_ptx(global, float, "atom.global.add.f32", "f")
gpuyard_by_ptx(local, float, "atom.shared.add.f32", "f")
#elif defined(gpuyard_instinct)
gpuyard_add(global, float) { return __builtin_amdgcn_global_atomic_fadd_f32((global float *)p, term); }
gpuyard_add(local, float) { return __builtin_amdgcn_ds_atomic_fadd_f32((local float *)p, term); }
#elif defined(__opencl_c_ext_fp32_global_atomic_add) && defined(__opencl_c_ext_fp32_local_atomic_add) && \
    __OPENCL_C_VERSION__ >= 200
gpuyard_by_extension(global, float, memory_scope_device)
gpuyard_by_extension(local, float, memory_scope_work_group)
#else
gpuyard_by_loop(global, float, uint, atomic_cmpxchg)
gpuyard_by_loop(local, float, uint, atomic_cmpxchg)
#endif

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#if defined(__NV_CL_C_VERSION) || defined(__NVPTX__)
gpuyard_by_ptx(global, double, "atom.global.add.f64", "d")
gpuyard_by_ptx(local, double, "atom.shared.add.f64", "d")
#elif defined(gpuyard_instinct)
gpuyard_add(global, double) { return __builtin_amdgcn_global_atomic_fadd_f64((global double *)p, term); }
gpuyard_add(local, double) { return __builtin_amdgcn_ds_atomic_fadd_f64((local double *)p, term); }
#elif defined(__opencl_c_ext_fp64_global_atomic_add) && defined(__opencl_c_ext_fp64_local_atomic_add) && \
    __OPENCL_C_VERSION__ >= 200
gpuyard_by_extension(global, double, memory_scope_device)
gpuyard_by_extension(local, double, memory_scope_work_group)
#elif defined(cl_khr_int64_base_atomics)
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
gpuyard_by_loop(global, double, ulong, atom_cmpxchg)
gpuyard_by_loop(local, double, ulong, atom_cmpxchg)
#else // Without these a pointer to double would quietly pass as one to float.
gpuyard_add(global, double) __attribute__((unavailable("the device has no 64-bit atomics")));
gpuyard_add(local, double) __attribute__((unavailable("the device has no 64-bit atomics")));
#endif
#endif
