/* Ranks write a dataset with the filter, collectively, and may share its chunks. Build it against
 * the shared parallel HDF5, and run it with HDF5_PLUGIN_PATH set on every rank. */
#include <hdf5.h>
#include <sz3_split.h>

int main(int argc, char** argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  const sz3_split_hdf5_options options = {.error_bound = 0.1};
  unsigned words[SZ3_SPLIT_HDF5_MAX_PARAMETERS];
  const int64_t count = sz3_split_hdf5_parameters(words, SZ3_SPLIT_HDF5_MAX_PARAMETERS, &options);
  if (count < 0) MPI_Abort(MPI_COMM_WORLD, 1);
  const hid_t creation = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_chunk(creation, 3, (hsize_t[]){8, 16, 40});
  H5Pset_filter(creation, SZ3_SPLIT_HDF5_FILTER, H5Z_FLAG_MANDATORY, count, words);

  const hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER);
  H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
  H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
  const hid_t file = H5Fcreate("out.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
  const hid_t space = H5Screate_simple(3, (hsize_t[]){20, 30, 40}, NULL);
  const hid_t data =
      H5Dcreate2(file, "v", H5T_NATIVE_FLOAT, space, H5P_DEFAULT, creation, H5P_DEFAULT);

  /* Each rank holds some rows of each time step. */
  const hsize_t first = 30 * rank / ranks, own[] = {1, 30 * (rank + 1) / ranks - first, 40};
  const hid_t memory = H5Screate_simple(3, own, NULL);
  for (hsize_t step = 0; step < 20; ++step) {
    float rows[30][40];
    for (hsize_t y = 0; y < own[1]; ++y)
      for (hsize_t x = 0; x < 40; ++x) rows[y][x] = (x * (first + y) + step * step) / 64.f;
    H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){step, first, 0}, NULL, own, NULL);
    if (H5Dwrite(data, H5T_NATIVE_FLOAT, memory, space, transfer, rows) < 0)
      MPI_Abort(MPI_COMM_WORLD, 1);
  }
  if (H5Dclose(data) < 0 || H5Fclose(file) < 0) MPI_Abort(MPI_COMM_WORLD, 1);
  return MPI_Finalize();
}
