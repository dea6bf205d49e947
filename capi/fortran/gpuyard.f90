! gpuyard for Fortran 2008. gpuyard.h documents every name. Compile this file with your program, and link -lgpuyard.
!
! Contexts, queues and memory are type(c_ptr); c_f_pointer makes an array of pinned memory. Strings are Fortran's own.
module gpuyard
  use, intrinsic :: iso_c_binding
  implicit none

  integer(c_int), parameter :: GPUYARD_SUCCESS = 0
  integer(c_int), parameter :: GPUYARD_ERROR_INVALID = 1
  integer(c_int), parameter :: GPUYARD_ERROR_NOT_OPEN = 2
  integer(c_int), parameter :: GPUYARD_ERROR_OUT_OF_MEMORY = 3
  integer(c_int), parameter :: GPUYARD_ERROR_UNKNOWN_MEMORY = 4
  integer(c_int), parameter :: GPUYARD_ERROR_CONFIG = 5
  integer(c_int), parameter :: GPUYARD_ERROR_NO_DEVICE = 6
  integer(c_int), parameter :: GPUYARD_ERROR_FORKED = 7
  integer(c_int), parameter :: GPUYARD_ERROR_LEAK = 8
  integer(c_int), parameter :: GPUYARD_ERROR_OVERRUN = 9
  integer(c_int), parameter :: GPUYARD_ERROR_FAILED = 10
  integer(c_int), parameter :: GPUYARD_BACKEND_CUDA = 1
  integer(c_int), parameter :: GPUYARD_BACKEND_OPENCL = 2
  integer(c_int), parameter :: GPUYARD_BACKEND_HOST = 3
  integer(c_int), parameter :: GPUYARD_BACKEND = 1
  integer(c_int), parameter :: GPUYARD_ORDINAL = 2
  integer(c_int), parameter :: GPUYARD_MEMORY_BYTES = 3
  integer(c_int), parameter :: GPUYARD_CONTEXTS_CREATED = 10
  integer(c_int), parameter :: GPUYARD_DRIVER_CALLS = 11
  integer(c_int), parameter :: GPUYARD_DRIVER_ALLOCATIONS = 12
  integer(c_int), parameter :: GPUYARD_POOL_WAITS = 13
  integer(c_int), parameter :: GPUYARD_LIVE_BYTES = 20
  integer(c_int), parameter :: GPUYARD_PEAK_LIVE_BYTES = 21
  integer(c_int), parameter :: GPUYARD_RESERVED_BYTES = 22
  integer(c_int), parameter :: GPUYARD_PEAK_RESERVED_BYTES = 23
  integer(c_int), parameter :: GPUYARD_LIMIT_BYTES = 24
  integer(c_int), parameter :: GPUYARD_BUFFERS = 25
  integer(c_int), parameter :: GPUYARD_ALLOCATIONS = 26
  integer(c_int), parameter :: GPUYARD_PINNED = 100

  interface
    integer(c_int) function gpuyard_close() bind(C)
      import
    end function

    integer(c_int) function gpuyard_device_count() bind(C)
      import
    end function

    integer(c_int) function gpuyard_context(device, context) bind(C)
      import
      integer(c_int), value :: device
      type(c_ptr), intent(out) :: context
    end function

    integer(c_int) function gpuyard_device_handle(device, handle) bind(C)
      import
      integer(c_int), value :: device
      type(c_ptr), intent(out) :: handle
    end function

    integer(c_int) function gpuyard_forget_queue(device, queue) bind(C)
      import
      integer(c_int), value :: device
      type(c_ptr), value :: queue
    end function

    integer(c_int) function gpuyard_alloc(device, bytes, queue, memory) bind(C)
      import
      integer(c_int), value :: device
      integer(c_size_t), value :: bytes
      type(c_ptr), value :: queue
      type(c_ptr), intent(out) :: memory
    end function

    integer(c_int) function gpuyard_alloc_pinned(device, bytes, queue, memory) bind(C)
      import
      integer(c_int), value :: device
      integer(c_size_t), value :: bytes
      type(c_ptr), value :: queue
      type(c_ptr), intent(out) :: memory
    end function

    integer(c_int) function gpuyard_used_on(device, memory, queue) bind(C)
      import
      integer(c_int), value :: device
      type(c_ptr), value :: memory
      type(c_ptr), value :: queue
    end function

    integer(c_int) function gpuyard_free(device, memory, queue) bind(C)
      import
      integer(c_int), value :: device
      type(c_ptr), value :: memory
      type(c_ptr), value :: queue
    end function

    integer(c_int) function gpuyard_trim(device) bind(C)
      import
      integer(c_int), value :: device
    end function

    integer(c_int) function gpuyard_query(device, what, answer) bind(C)
      import
      integer(c_int), value :: device
      integer(c_int), value :: what
      integer(c_int64_t), intent(out) :: answer
    end function
  end interface

contains

  ! Leaving out the path is passing NULL.
  integer(c_int) function gpuyard_open(config_path)
    character(*), intent(in), optional :: config_path
    character(kind=c_char, len=:), allocatable, target :: path
    interface
      integer(c_int) function c_open(config_path) bind(C, name="gpuyard_open")
        import
        type(c_ptr), value :: config_path
      end function
    end interface
    if (present(config_path)) then
      path = trim(config_path) // c_null_char
      gpuyard_open = c_open(c_loc(path))
    else
      gpuyard_open = c_open(c_null_ptr)
    end if
  end function

  integer(c_int) function gpuyard_queue(device, name, queue)
    integer(c_int), intent(in) :: device
    character(*), intent(in) :: name
    type(c_ptr), intent(out) :: queue
    interface
      integer(c_int) function c_queue(device, name, queue) bind(C, name="gpuyard_queue")
        import
        integer(c_int), value :: device
        character(kind=c_char), dimension(*), intent(in) :: name
        type(c_ptr), intent(out) :: queue
      end function
    end interface
    gpuyard_queue = c_queue(device, trim(name) // c_null_char, queue)
  end function

  function gpuyard_last_error() result(message)
    character(:), allocatable :: message
    character(kind=c_char), pointer :: letters(:)
    interface
      type(c_ptr) function c_last_error() bind(C, name="gpuyard_last_error")
        import
      end function

      integer(c_size_t) function c_strlen(text) bind(C, name="strlen")
        import
        type(c_ptr), value :: text
      end function
    end interface
    call c_f_pointer(c_last_error(), letters, [c_strlen(c_last_error())])
    allocate (character(size(letters)) :: message)
    message = transfer(letters, message)
  end function
end module
