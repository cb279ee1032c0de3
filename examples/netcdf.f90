! Writes a NetCDF-4 variable with the filter. Run it with HDF5_PLUGIN_PATH set.
program model
  use, intrinsic :: iso_c_binding
  use netcdf
  use sz3_split
  implicit none
  real :: field(0:39, 0:29, 0:19)
  integer(c_int) :: words(SZ3_SPLIT_HDF5_MAX_PARAMETERS)
  integer :: count, file, axes(3), v, x, y, z

  forall (x=0:39, y=0:29, z=0:19) field(x, y, z) = (x * y + z * z) / 64.0
  count = int(sz3_split_hdf5_parameters(words, size(words, kind=c_size_t), &
                                        sz3_split_hdf5_options(error_bound=0.1d0, write_once=1)))
  call check(nf90_create("out.nc", NF90_NETCDF4, file))
  call check(nf90_def_dim(file, "x", 40, axes(1)))
  call check(nf90_def_dim(file, "y", 30, axes(2)))
  call check(nf90_def_dim(file, "z", 20, axes(3)))
  call check(nf90_def_var(file, "v", NF90_FLOAT, axes, v, chunksizes=[40, 30, 16]))
  call check(nf90_def_var_filter(file, v, SZ3_SPLIT_HDF5_FILTER, count, words))
  call check(nf90_put_var(file, v, field))
  call check(nf90_close(file))
contains
  subroutine check(status)
    integer, intent(in) :: status
    if (status /= NF90_NOERR) error stop nf90_strerror(status)
  end subroutine
end program
