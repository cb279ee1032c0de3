! The C library for Fortran 2018. Compile this file with your program. sz3_split.h is the manual:
! the names, arguments and results here are the same, and only texts come as Fortran strings.
!
! A layout's shape has the slowest axis first, which is the reverse of Fortran's SHAPE. Memory on a
! GPU is given as a type(c_ptr), such as C_LOC gives within OpenMP's or OpenACC's use_device.
module sz3_split
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_f_pointer, c_funptr, c_int, &
    c_int32_t, c_int64_t, c_null_funptr, c_null_ptr, c_ptr, c_size_t
  implicit none
  private :: c_char, c_double, c_f_pointer, c_int, c_int32_t, c_int64_t, c_null_ptr, c_ptr, c_size_t
  private :: c_funptr, c_null_funptr, string_at

  integer, parameter :: SZ3_SPLIT_DAMAGED = -1, SZ3_SPLIT_NO_MEMORY = -2, &
    SZ3_SPLIT_BAD_ARGUMENT = -3, SZ3_SPLIT_TOO_SMALL = -4, SZ3_SPLIT_NEWER = -5, &
    SZ3_SPLIT_OUTLIER = -6, SZ3_SPLIT_MISMATCH = -7, SZ3_SPLIT_OVER_LIMIT = -8, &
    SZ3_SPLIT_NO_GPU = -9, SZ3_SPLIT_GPU_FAILED = -10, SZ3_SPLIT_NO_GPU_MEMORY = -11

  integer(c_int32_t), parameter :: SZ3_SPLIT_FLOAT32 = 0, SZ3_SPLIT_FLOAT64 = 1, &
    SZ3_SPLIT_INT8 = 2, SZ3_SPLIT_INT16 = 3, SZ3_SPLIT_INT32 = 4, SZ3_SPLIT_INT64 = 5, &
    SZ3_SPLIT_UINT8 = 6, SZ3_SPLIT_UINT16 = 7, SZ3_SPLIT_UINT32 = 8, SZ3_SPLIT_UINT64 = 9, &
    SZ3_SPLIT_FLOAT16 = 10, SZ3_SPLIT_BFLOAT16 = 11, &
    SZ3_SPLIT_COMPLEX64 = 12, SZ3_SPLIT_COMPLEX128 = 13

  integer(c_int32_t), parameter :: SZ3_SPLIT_ABS = 0, SZ3_SPLIT_REL = 1, SZ3_SPLIT_PWREL = 2, &
    SZ3_SPLIT_PSNR = 3, SZ3_SPLIT_DETAIL = 6
  integer(c_int32_t), parameter :: SZ3_SPLIT_SPLINE = 0, SZ3_SPLIT_LOSSLESS = 1

  integer, parameter :: SZ3_SPLIT_MAX_AXES = 32, SZ3_SPLIT_MAX_FILL_VALUES = 16, &
    SZ3_SPLIT_MAX_KEEP_VALUES = 10
  integer, parameter :: SZ3_SPLIT_HDF5_FILTER = 54106, SZ3_SPLIT_HDF5_MAX_PARAMETERS = 80

  type, bind(c) :: sz3_split_layout
    integer(c_int32_t) :: type
    integer(c_int32_t) :: axes
    type(c_ptr) :: shape = c_null_ptr    ! C_LOC of integer(c_int64_t) lengths.
    type(c_ptr) :: strides = c_null_ptr
  end type

  type, bind(c) :: sz3_split_options
    real(c_double) :: error_bound = 0
    integer(c_int32_t) :: error_mode = SZ3_SPLIT_ABS
    integer(c_int32_t) :: compressor = SZ3_SPLIT_SPLINE
    integer(c_int32_t) :: logscale = 0
    integer(c_int32_t) :: allow_outliers = 0
    type(c_ptr) :: fill_values = c_null_ptr
    integer(c_int64_t) :: fill_count = 0
    integer(c_int32_t) :: rewritable = 0
    integer(c_int32_t) :: high_effort = 0
    type(c_ptr) :: keep_values = c_null_ptr
    integer(c_int64_t) :: keep_count = 0
    integer(c_int32_t) :: threads = 0
    integer(c_int32_t) :: fast_effort = 0
    integer(c_int32_t) :: reserved(14) = 0
  end type

  type, bind(c) :: sz3_split_description
    integer(c_int32_t) :: type
    integer(c_int32_t) :: axes
    integer(c_int64_t) :: shape(SZ3_SPLIT_MAX_AXES)
    integer(c_int64_t) :: bytes
    real(c_double) :: error_bound
    integer(c_int32_t) :: logscale
    integer(c_int32_t) :: compressor
  end type

  type, bind(c) :: sz3_split_gpu
    type(c_ptr) :: stream = c_null_ptr
    type(c_ptr) :: scratch = c_null_ptr
    integer(c_size_t) :: scratch_size = 0
    type(c_funptr) :: allocate = c_null_funptr
    type(c_funptr) :: release = c_null_funptr
    type(c_ptr) :: context = c_null_ptr
    integer(c_int32_t) :: reserved(8) = 0
  end type

  type, bind(c) :: sz3_split_rans_item
    type(c_ptr) :: values
    integer(c_size_t) :: count
    type(c_ptr) :: coded
    integer(c_size_t) :: size
    integer(c_int32_t) :: type
  end type

  type, bind(c) :: sz3_split_hdf5_options
    real(c_double) :: error_bound = 0
    integer(c_int32_t) :: error_mode = SZ3_SPLIT_ABS
    integer(c_int32_t) :: logscale = 0
    type(c_ptr) :: fill_values = c_null_ptr  ! C_LOC of real(c_double) values.
    integer(c_int64_t) :: fill_count = 0
    integer(c_int32_t) :: write_once = 0
    integer(c_int32_t) :: high_effort = 0
    type(c_ptr) :: keep_values = c_null_ptr  ! C_LOC of real(c_double) values.
    integer(c_int64_t) :: keep_count = 0
    integer(c_int32_t) :: fast_effort = 0
    integer(c_int32_t) :: reserved(17) = 0
  end type

  interface
    integer(c_int64_t) function sz3_split_max_size(layout) bind(c)
      import
      type(sz3_split_layout), intent(in) :: layout
    end function

    integer(c_int64_t) function sz3_split_encode(frame, capacity, values, layout, options) bind(c)
      import
      type(*) :: frame(*)
      integer(c_size_t), value :: capacity
      type(*), intent(in) :: values(*)
      type(sz3_split_layout), intent(in) :: layout
      type(sz3_split_options), intent(in) :: options
    end function

    integer(c_int64_t) function sz3_split_describe(description, frame, size) bind(c)
      import
      type(sz3_split_description), intent(out) :: description
      type(*), intent(in) :: frame(*)
      integer(c_size_t), value :: size
    end function

    integer(c_int64_t) function sz3_split_decode(values, capacity, layout, frame, size, &
                                                 memory_limit) bind(c)
      import
      type(*) :: values(*)
      integer(c_size_t), value :: capacity, size, memory_limit
      type(sz3_split_layout), intent(in), optional :: layout
      type(*), intent(in) :: frame(*)
    end function

    integer(c_int64_t) function sz3_split_decode_on_threads(values, capacity, layout, frame, size, &
                                                            memory_limit, threads) bind(c)
      import
      type(*) :: values(*)
      integer(c_size_t), value :: capacity, size, memory_limit
      type(sz3_split_layout), intent(in), optional :: layout
      type(*), intent(in) :: frame(*)
      integer(c_int32_t), value :: threads
    end function

    integer(c_int64_t) function sz3_split_rans_max_size(type, count) bind(c)
      import
      integer(c_int32_t), value :: type
      integer(c_size_t), value :: count
    end function

    integer(c_int64_t) function sz3_split_rans_encode(stream, capacity, values, type, count) bind(c)
      import
      type(*) :: stream(*)
      integer(c_size_t), value :: capacity, count
      type(*), intent(in) :: values(*)
      integer(c_int32_t), value :: type
    end function

    integer(c_int64_t) function sz3_split_rans_decode(values, type, count, stream, size) bind(c)
      import
      type(*) :: values(*)
      integer(c_int32_t), value :: type
      integer(c_size_t), value :: count, size
      type(*), intent(in) :: stream(*)
    end function

    integer(c_int64_t) function sz3_split_gpu_encode(gpu, frame, capacity, values, layout, &
                                                     options) bind(c)
      import
      type(sz3_split_gpu), intent(in), optional :: gpu
      type(c_ptr), value :: frame, values
      integer(c_size_t), value :: capacity
      type(sz3_split_layout), intent(in) :: layout
      type(sz3_split_options), intent(in) :: options
    end function

    integer(c_int64_t) function sz3_split_gpu_describe(gpu, description, frame, size) bind(c)
      import
      type(sz3_split_gpu), intent(in), optional :: gpu
      type(sz3_split_description), intent(out) :: description
      type(c_ptr), value :: frame
      integer(c_size_t), value :: size
    end function

    integer(c_int64_t) function sz3_split_gpu_decode(gpu, values, capacity, layout, frame, &
                                                     size) bind(c)
      import
      type(sz3_split_gpu), intent(in), optional :: gpu
      type(c_ptr), value :: values, frame
      integer(c_size_t), value :: capacity, size
      type(sz3_split_layout), intent(in), optional :: layout
    end function

    integer(c_int64_t) function sz3_split_gpu_rans_scratch_size(items, count) bind(c)
      import
      type(sz3_split_rans_item), intent(in) :: items(*)
      integer(c_size_t), value :: count
    end function

    integer(c_int64_t) function sz3_split_gpu_rans_encode(gpu, items, count, sizes) bind(c)
      import
      type(sz3_split_gpu), intent(in), optional :: gpu
      type(sz3_split_rans_item), intent(in) :: items(*)
      integer(c_size_t), value :: count
      type(c_ptr), value :: sizes
    end function

    integer(c_int64_t) function sz3_split_gpu_rans_decode(gpu, items, count, sizes, sound) bind(c)
      import
      type(sz3_split_gpu), intent(in), optional :: gpu
      type(sz3_split_rans_item), intent(in) :: items(*)
      integer(c_size_t), value :: count
      type(c_ptr), value :: sizes, sound
    end function

    integer(c_int64_t) function sz3_split_gpu_compile(target, type) bind(c)
      import
      character(kind=c_char), intent(in), optional :: target(*)  ! It ends in C_NULL_CHAR.
      integer(c_int32_t), value :: type
    end function

    integer(c_int64_t) function sz3_split_hdf5_parameters(parameters, capacity, options) bind(c)
      import
      integer(c_int), intent(out) :: parameters(*)
      integer(c_size_t), value :: capacity
      type(sz3_split_hdf5_options), intent(in) :: options
    end function
  end interface

contains

  function sz3_split_version() result(text)
    character(:), allocatable :: text
    interface
      type(c_ptr) function c_version() bind(c, name="sz3_split_version")
        import
      end function
    end interface
    text = string_at(c_version())
  end function

  function sz3_split_error_text(result) result(text)
    integer(c_int64_t), intent(in) :: result
    character(:), allocatable :: text
    interface
      type(c_ptr) function c_error_text(result) bind(c, name="sz3_split_error_text")
        import
        integer(c_int64_t), value :: result
      end function
    end interface
    text = string_at(c_error_text(result))
  end function

  function sz3_split_error_details() result(text)
    character(:), allocatable :: text
    interface
      type(c_ptr) function c_error_details() bind(c, name="sz3_split_error_details")
        import
      end function
    end interface
    text = string_at(c_error_details())
  end function

  function string_at(address) result(text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    interface
      integer(c_size_t) function strlen(text) bind(c)
        import
        type(c_ptr), value :: text
      end function
    end interface
    call c_f_pointer(address, letters, [strlen(address)])
    allocate (character(size(letters)) :: text)
    text = transfer(letters, text)
  end function
end module
