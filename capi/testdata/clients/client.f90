program client
  use gpuyard
  implicit none
  type(c_ptr) :: queue, memory, handle
  real(c_double), pointer :: values(:)
  integer(c_int64_t) :: live

  if (gpuyard_open("/no/such.yaml") /= GPUYARD_ERROR_CONFIG) error stop
  print '(a)', gpuyard_last_error()
  call check(gpuyard_open())
  if (gpuyard_device_count() < 1) error stop
  call check(gpuyard_context(0, handle))
  call check(gpuyard_device_handle(0, handle))
  call check(gpuyard_queue(0, "compute  ", queue))
  call check(gpuyard_alloc(0, 100_c_size_t, queue, memory))
  call check(gpuyard_used_on(0, memory, queue))
  call check(gpuyard_free(0, memory, queue))
  call check(gpuyard_alloc_pinned(0, 8000_c_size_t, queue, memory))
  call c_f_pointer(memory, values, [1000])
  values = 2
  call check(gpuyard_query(0, GPUYARD_PINNED + GPUYARD_LIVE_BYTES, live))
  print '(a, i0, a, i0)', "sum ", nint(sum(values)), " in ", live
  call check(gpuyard_free(0, memory, queue))
  call check(gpuyard_forget_queue(0, queue))
  call check(gpuyard_trim(0))
  call check(gpuyard_close())

contains

  subroutine check(code)
    integer(c_int), intent(in) :: code
    if (code == GPUYARD_SUCCESS) return
    print '(a)', gpuyard_last_error()
    error stop
  end subroutine
end program
