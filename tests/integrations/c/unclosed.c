/* Leaves its file open, so that HDF5 writes the cached chunks as the program exits. */
#include <hdf5.h>
#include <sz3_split.h>

int main(void) {
  static float values[20][30][40];
  for (int z = 0; z < 20; ++z)
    for (int y = 0; y < 30; ++y)
      for (int x = 0; x < 40; ++x) values[z][y][x] = (x * y + z * z) / 64.f;

  const sz3_split_hdf5_options options = {.error_bound = 0.1};
  unsigned words[SZ3_SPLIT_HDF5_MAX_PARAMETERS];
  const int64_t count = sz3_split_hdf5_parameters(words, SZ3_SPLIT_HDF5_MAX_PARAMETERS, &options);
  const hid_t properties = H5Pcreate(H5P_DATASET_CREATE);
  H5Pset_chunk(properties, 3, (hsize_t[]){8, 30, 40});
  H5Pset_filter(properties, SZ3_SPLIT_HDF5_FILTER, H5Z_FLAG_MANDATORY, count, words);
  const hid_t file = H5Fcreate("out.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
  const hid_t space = H5Screate_simple(3, (hsize_t[]){20, 30, 40}, NULL);
  const hid_t data =
      H5Dcreate2(file, "v", H5T_NATIVE_FLOAT, space, H5P_DEFAULT, properties, H5P_DEFAULT);

  /* The first write is flushed, so that the thread has working memory to lose. */
  H5Dwrite(data, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
  H5Fflush(file, H5F_SCOPE_LOCAL);
  return H5Dwrite(data, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, values) < 0;
}
