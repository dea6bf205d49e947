// Each use of gpuyard_ask is an error whose message has a list of numbers that describes a kernel's parameters.
// probe.go says what they mean. The names are long since the source's macros still hold.
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
template <long...> struct gpuyard_answer;
template <long...> struct gpuyard_list {};
template <long... gpuyard_a, long... gpuyard_b>
__device__ gpuyard_list<gpuyard_a..., gpuyard_b...> operator+(gpuyard_list<gpuyard_a...>, gpuyard_list<gpuyard_b...>);

template <class gpuyard_T, class = void> struct gpuyard_type : gpuyard_list<0, 0> {};
template <class gpuyard_T> struct gpuyard_value : gpuyard_type<gpuyard_T> {};
template <class gpuyard_T> struct gpuyard_plain : gpuyard_value<gpuyard_T> {};
template <class gpuyard_T> struct gpuyard_plain<const gpuyard_T> : gpuyard_value<gpuyard_T> {};
template <class gpuyard_T> struct gpuyard_plain<volatile gpuyard_T> : gpuyard_value<gpuyard_T> {};
template <class gpuyard_T> struct gpuyard_plain<const volatile gpuyard_T> : gpuyard_value<gpuyard_T> {};
template <class gpuyard_T> struct gpuyard_value<gpuyard_T *> : gpuyard_list<2, 8> {};
template <class gpuyard_T> struct gpuyard_value<gpuyard_T &> : gpuyard_list<0, 0> {};
template <class gpuyard_T, size_t gpuyard_n> struct gpuyard_value<gpuyard_T[gpuyard_n]>
    : decltype(gpuyard_list<6, sizeof(gpuyard_T) * gpuyard_n, gpuyard_n>() + gpuyard_plain<gpuyard_T>()) {};

#define gpuyard_is(T, ...) template <> struct gpuyard_value<T> : gpuyard_list<__VA_ARGS__> {};
#define gpuyard_vector(T, n, sort) gpuyard_is(T, 5, sizeof(T), n, sort, sizeof(T::x))
#define gpuyard_number(T, V, sort) \
    gpuyard_is(T, sort, sizeof(T)) gpuyard_vector(V##1, 1, sort) gpuyard_vector(V##2, 2, sort) \
    gpuyard_vector(V##3, 3, sort) gpuyard_vector(V##4, 4, sort)
gpuyard_number(char, char, 1) gpuyard_number(unsigned char, uchar, 2)
gpuyard_number(short, short, 1) gpuyard_number(unsigned short, ushort, 2)
gpuyard_number(int, int, 1) gpuyard_number(unsigned, uint, 2)
gpuyard_number(long, long, 1) gpuyard_number(unsigned long, ulong, 2)
gpuyard_number(long long, longlong, 1) gpuyard_number(unsigned long long, ulonglong, 2)
gpuyard_number(float, float, 3) gpuyard_number(double, double, 3)
#if __CUDACC_VER_MAJOR__ >= 13
#define gpuyard_aligned(V, sort) gpuyard_vector(V##4_16a, 4, sort) gpuyard_vector(V##4_32a, 4, sort)
gpuyard_aligned(long, 1) gpuyard_aligned(ulong, 2) gpuyard_aligned(longlong, 1) gpuyard_aligned(ulonglong, 2)
gpuyard_aligned(double, 3)
#endif
gpuyard_is(__half, 3, 2) gpuyard_is(__half2, 5, 4, 2, 3, 2)
gpuyard_is(__nv_bfloat16, 3, 2) gpuyard_is(__nv_bfloat162, 5, 4, 2, 3, 2)

// C++ cannot list a struct's members, but it can try a name. Each gpuyard_member makes a function that gives nothing
// unless the struct has a public member of that name which holds data, and is not static or a bit-field.
template <class gpuyard_M, class gpuyard_T, size_t = sizeof(gpuyard_M)>
__device__ gpuyard_plain<gpuyard_M> gpuyard_held(gpuyard_M gpuyard_T::*);
#define gpuyard_member(n, name) \
    template <class gpuyard_T, class gpuyard_M = decltype(gpuyard_held(&gpuyard_T::name))> \
    __device__ decltype(gpuyard_list<n, (long)__INTADDR__(&((gpuyard_T *)0)->name)>() + gpuyard_M()) \
        gpuyard_try##n(gpuyard_T *); \
    __device__ gpuyard_list<> gpuyard_try##n(...);
gpuyard_each_member

template <class gpuyard_T, bool = __is_class(gpuyard_T)> struct gpuyard_sized
    : gpuyard_list<__is_enum(gpuyard_T) || sizeof(gpuyard_T) == 1 ? 1 : 4, sizeof(gpuyard_T)> {};
template <class gpuyard_T> struct gpuyard_sized<gpuyard_T, true>
    : decltype(gpuyard_list<7, sizeof(gpuyard_T)>() gpuyard_all_members + gpuyard_list<0>()) {};
template <class gpuyard_T>
struct gpuyard_type<gpuyard_T, decltype(void(sizeof(gpuyard_T)))> : gpuyard_sized<gpuyard_T> {};

template <class gpuyard_T> struct gpuyard_param : decltype(gpuyard_list<0>() + gpuyard_plain<gpuyard_T>()) {};
template <class gpuyard_T>
struct gpuyard_param<gpuyard_T *> : decltype(gpuyard_list<1>() + gpuyard_plain<gpuyard_T>()) {};
template <class gpuyard_T>
struct gpuyard_param<const gpuyard_T *> : decltype(gpuyard_list<2>() + gpuyard_plain<gpuyard_T>()) {};
template <class...> struct gpuyard_params : gpuyard_list<> {};
template <class gpuyard_T, class... gpuyard_rest> struct gpuyard_params<gpuyard_T, gpuyard_rest...>
    : decltype(gpuyard_param<gpuyard_T>() + gpuyard_params<gpuyard_rest...>()) {};
template <class... gpuyard_T> __device__ gpuyard_params<gpuyard_T...> gpuyard_read(void (*)(gpuyard_T...));
template <long... gpuyard_a> __device__ gpuyard_answer<gpuyard_a...> gpuyard_tell(gpuyard_list<gpuyard_a...>);
#define gpuyard_ask(n, ...) int gpuyard_##n[sizeof(gpuyard_tell(gpuyard_list<n>() + gpuyard_read(__VA_ARGS__)))];
