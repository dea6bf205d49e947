// Each use of gpuyard_ask is an error whose message has a number for each parameter of a kernel: 32 times a size, plus
// a Sort, plus 8 for a pointer and 16 for one to const. The names are long since the source's macros still hold.
struct __half2;
struct __nv_bfloat162;
template <int...> struct gpuyard_answer;
template <class gpuyard_T, class = void> struct gpuyard_type { enum { gpuyard_size = 0, gpuyard_sort = 0 }; };
template <class gpuyard_T> struct gpuyard_type<gpuyard_T, decltype(void(sizeof(gpuyard_T)))> {
    enum { gpuyard_size = sizeof(gpuyard_T), gpuyard_sort = __is_class(gpuyard_T) || __is_union(gpuyard_T) ? 4 : 1 };
};
template <class gpuyard_T> struct gpuyard_value : gpuyard_type<gpuyard_T> {};
template <class gpuyard_T> struct gpuyard_value<const gpuyard_T> : gpuyard_value<gpuyard_T> {};
template <class gpuyard_T> struct gpuyard_value<volatile gpuyard_T> : gpuyard_value<gpuyard_T> {};
template <class gpuyard_T> struct gpuyard_value<gpuyard_T *> : gpuyard_type<void> {};
template <class gpuyard_T> struct gpuyard_value<gpuyard_T &> : gpuyard_type<void> {};
template <class gpuyard_T, size_t gpuyard_n> struct gpuyard_value<gpuyard_T[gpuyard_n]> : gpuyard_value<gpuyard_T> {};
#define gpuyard_is(T, sort) \
    template <> struct gpuyard_value<T> { enum { gpuyard_size = sizeof(T), gpuyard_sort = sort }; };
#define gpuyard_vectors(T) gpuyard_is(T##1, 3) gpuyard_is(T##2, 3) gpuyard_is(T##3, 3) gpuyard_is(T##4, 3)
gpuyard_is(float, 2) gpuyard_is(double, 2)
gpuyard_vectors(char) gpuyard_vectors(short) gpuyard_vectors(int) gpuyard_vectors(long) gpuyard_vectors(longlong)
gpuyard_vectors(uchar) gpuyard_vectors(ushort) gpuyard_vectors(uint) gpuyard_vectors(ulong) gpuyard_vectors(ulonglong)
gpuyard_vectors(float) gpuyard_vectors(double)
template <> struct gpuyard_value<__half2> { enum { gpuyard_size = 4, gpuyard_sort = 3 }; };
template <> struct gpuyard_value<__nv_bfloat162> : gpuyard_value<__half2> {};

template <class gpuyard_T, int gpuyard_flags = 0> struct gpuyard_param {
    enum { gpuyard_code = gpuyard_value<gpuyard_T>::gpuyard_size * 32 +
                          gpuyard_value<gpuyard_T>::gpuyard_sort + gpuyard_flags };
};
template <class gpuyard_T> struct gpuyard_param<gpuyard_T *> : gpuyard_param<gpuyard_T, 8> {};
template <class gpuyard_T> struct gpuyard_param<const gpuyard_T *> : gpuyard_param<gpuyard_T, 8 + 16> {};
template <int gpuyard_n, class... gpuyard_T>
__device__ gpuyard_answer<gpuyard_n, gpuyard_param<gpuyard_T>::gpuyard_code...> gpuyard_read(void (*)(gpuyard_T...));
#define gpuyard_ask(n, ...) int gpuyard_##n[sizeof(gpuyard_read<n>(__VA_ARGS__))];
