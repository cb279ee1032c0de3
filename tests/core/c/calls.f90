! Calls every function of the Fortran module, and prints what the test compares with C and Python.
program calls
  use, intrinsic :: iso_c_binding
  use sz3_split
  implicit none
  real(c_double), target :: values(40, 30), decoded(40, 30)
  real(c_double), target :: fills(2) = [-9999d0, 1d20], kept(1) = [0.5d0]
  integer(c_int64_t), target :: lengths(2) = [30, 40]
  integer(c_int8_t), target :: bytes(30000)
  integer(c_int) :: parameters(SZ3_SPLIT_HDF5_MAX_PARAMETERS)
  integer(c_int64_t) :: used
  type(sz3_split_layout) :: layout
  type(sz3_split_options) :: options
  type(sz3_split_description) :: held
  type(sz3_split_hdf5_options) :: filter
  type(sz3_split_gpu) :: gpu
  type(sz3_split_rans_item) :: items(1)
  integer :: i

  values = reshape([(sin(i * 0.01d0), i = 1, 1200)], [40, 30])
  values(3, 4) = fills(1)
  values(9, 2) = kept(1)
  layout = sz3_split_layout(SZ3_SPLIT_FLOAT64, 2, c_loc(lengths))
  options = sz3_split_options(error_bound=1d-3, error_mode=SZ3_SPLIT_REL, &
                              fill_values=c_loc(fills), fill_count=2, high_effort=1, &
                              keep_values=c_loc(kept), keep_count=1, threads=2)
  if (sz3_split_max_size(layout) /= 9664) error stop "max_size"
  used = sz3_split_encode(bytes, c_sizeof(bytes), values, layout, options)
  if (sz3_split_describe(held, bytes, used) /= 0) error stop "describe"
  if (any(held%shape(:held%axes) /= lengths) .or. held%bytes /= 9600) error stop "description"
  if (abs(held%error_bound - 2d-3) > 1d-5) error stop "bound"
  if (sz3_split_decode(decoded, c_sizeof(decoded), frame=bytes, size=used, &
                       memory_limit=0_c_size_t) /= 9600) error stop "decode"
  if (sz3_split_decode_on_threads(decoded, c_sizeof(decoded), layout, bytes, used, 0_c_size_t, &
                                  threads=2) /= 9600) error stop "decode_on_threads"
  if (maxval(abs(decoded - values)) > held%error_bound) error stop "error"
  if (any((decoded > kept(1)) .neqv. (values > kept(1)))) error stop "crossing"
  if (abs(decoded(9, 2) - kept(1)) > 0) error stop "kept"

  if (sz3_split_rans_max_size(SZ3_SPLIT_FLOAT64, 1200_c_size_t) < 9600) error stop "rans_max_size"
  used = sz3_split_rans_encode(bytes, c_sizeof(bytes), values, SZ3_SPLIT_FLOAT64, 1200_c_size_t)
  if (sz3_split_rans_decode(decoded, SZ3_SPLIT_FLOAT64, 1200_c_size_t, bytes, used) /= 0) error stop
  if (maxval(abs(decoded - values)) > 0) error stop "rans"

  ! The test hides every GPU.
  items(1) = sz3_split_rans_item(c_loc(values), 1200, c_loc(bytes), 30000, SZ3_SPLIT_FLOAT64)
  if (sz3_split_gpu_rans_scratch_size(items, 1_c_size_t) < 9600) error stop "scratch_size"
  if (any(SZ3_SPLIT_NO_GPU /= [ &
    sz3_split_gpu_encode(gpu, c_loc(bytes), c_sizeof(bytes), c_loc(values), layout, options), &
    sz3_split_gpu_describe(gpu, held, c_loc(bytes), used), &
    sz3_split_gpu_decode(gpu, c_loc(values), c_sizeof(values), layout, c_loc(bytes), used), &
    sz3_split_gpu_rans_encode(gpu, items, 1_c_size_t, c_loc(lengths)), &
    sz3_split_gpu_rans_decode(gpu, items, 1_c_size_t, c_null_ptr, c_loc(bytes)), &
    sz3_split_gpu_compile(type=SZ3_SPLIT_FLOAT64)])) error stop "gpu"
  if (index(sz3_split_error_details(), "GPU") == 0) error stop "details"

  filter = sz3_split_hdf5_options(0.1d0, SZ3_SPLIT_PWREL, 0, c_loc(fills), 2, write_once=1, &
                                  fast_effort=1, keep_values=c_loc(fills), keep_count=1)
  used = sz3_split_hdf5_parameters(parameters, size(parameters, kind=c_size_t), filter)
  print "(a)", sz3_split_version(), sz3_split_error_text(int(SZ3_SPLIT_TOO_SMALL, c_int64_t))
  print "(*(i0, :, ','))", SZ3_SPLIT_HDF5_FILTER, modulo(int(parameters(:used), c_int64_t), 2_c_int64_t**32)
  print "(*(i0, :, ' '))", c_sizeof(layout), c_sizeof(options), c_sizeof(held), c_sizeof(filter), &
    c_sizeof(gpu), c_sizeof(items(1))
end program
