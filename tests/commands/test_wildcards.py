"""A wildcard changes fields only, judged by netCDF4 and h5py."""

import math
import os
from pathlib import Path
from unittest import mock

import h5py
import netCDF4
import numpy as np
import pytest
import xarray

import sz3_split
import sz3_split.hdf5
from sz3_split.formats import field_values, fields
from sz3_split.formats.memory import MemorySource

from support import harness, needs_data, same_bits, smooth
from support.netcdf import lenient_readers, variables_of

pytestmark = lenient_readers

WILDCARD = {"*": {"error_bound": 1e-3, "error_mode": "rel"}}
PLANE, SERIES = smooth((40, 50)), smooth((3, 40, 50))
RAMP = np.arange(3000) * 1.37 + np.sin(np.arange(3000))
FILES = Path(os.environ.get("SZ3_SPLIT_FILES") or "/nonexistent")


def numbers_in(path, is_hdf5):
    """The stored bytes of each variable of numbers."""
    if is_hdf5:
        with h5py.File(path) as file:
            file.visit((paths := []).append)
            arrays = (file[path] for path in paths if isinstance(file[path], h5py.Dataset))
            kept = (one for one in arrays if one.dtype.kind in "iuf" and not one.is_virtual)
            return {one.name: one[...].tobytes() for one in kept}
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        arrays = ((path, np.asarray(one[...])) for path, one in variables_of(file))
        return {path: one.tobytes() for path, one in arrays if one.dtype.kind in "iuf"}


def changed(original, restored):
    # h5py reads what repack writes, since it has the filter.
    wanted, found = (numbers_in(path, h5py.is_hdf5(original)) for path in (original, restored))
    return {path.lstrip("/") for path in wanted if wanted[path] != found[path]}


def changed_by_compress(original, rules=WILDCARD):
    sz3_split.compress(original, "c.szsplit", variables=rules, allow_outliers=True)
    sz3_split.decompress("c.szsplit", "restored")
    return changed(original, "restored")


def changed_in_mapping(arrays):
    sz3_split.compress(arrays, "c.szsplit", error_bound=3)
    found = sz3_split.decompress("c.szsplit")
    return {name for name in arrays if not same_bits(np.asarray(arrays[name]), found[name])}


def write_model(path, format, time_length=None):
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, length in {"ocean_time": time_length, "y": 40, "x": 50, "z": 60}.items():
            file.createDimension(name, length)
        file.coordinates = "moving"

        def add(name, values, **attributes):
            axes = ("z",) if values.ndim == 1 else ("ocean_time", "y", "x")[-values.ndim :]
            file.createVariable(name, values.dtype, axes)[...] = values
            file[name].setncatts(attributes)

        add("T", SERIES)
        add("rain", np.maximum(SERIES - SERIES.mean(), 0))
        add("LU_INDEX", SERIES.round())
        add("HT", PLANE)
        add("thickness", np.sin(np.arange(60.0)))
        add("moving", SERIES)
        add("XLONG_U", SERIES)
        add("wet", SERIES, units="km^2")
        add("rounded", SERIES, quantization="info", quantization_nsd=3)
        add("nodes", SERIES)
        file.createVariable("mesh", "i4").node_coordinates = "nodes absent"


@pytest.mark.parametrize("time_length", [None, 3])
@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_of_a_models_output_only_the_fields_change(format, time_length):
    write_model("in.nc", format, time_length)
    assert changed_by_compress("in.nc") == {"T", "rain"}


def test_a_rule_with_its_name_takes_any_variable():
    write_model("in.nc", "NETCDF4")
    rules = WILDCARD | {name: {"error_bound": 2} for name in ("LU_INDEX", "/HT", "rounded")}
    assert changed_by_compress("in.nc", rules) == {"T", "rain", "LU_INDEX", "HT", "rounded"}


def test_repack_and_folders_do_the_same_and_say_what_stayed_exact():
    os.mkdir("in")
    for name in "ab":
        write_model(f"in/{name}.nc", "NETCDF4")
    np.save("in/lat.npy", PLANE)
    alone = sz3_split.repack("in/a.nc", "a.nc", variables=WILDCARD)
    assert changed("in/a.nc", "a.nc") == {"T", "rain"}
    exact = 6 * SERIES.nbytes + PLANE.nbytes + 60 * 8
    assert alone.notes[0].startswith(f"{exact:,} bytes in 8 variables stay exact")
    assert "/LU_INDEX (24,000 bytes) holds only whole numbers" in alone.notes[0]

    (note,) = sz3_split.compress("in", "small", error_bound=0.5).notes
    assert note.startswith(f"{2 * exact + PLANE.nbytes:,} bytes in 9 variables stay exact")
    sz3_split.decompress("small", "back")
    assert changed("in/b.nc", "back/b.nc") == {"T", "rain"}
    assert same_bits(np.load("back/lat.npy"), PLANE)


def test_plain_hdf5_and_nexus():
    with h5py.File("in.h5", "w") as file:
        file["time"], file["seconds"], file["signal"] = RAMP[::-1] % 99, RAMP, RAMP % 99
        file.create_dataset("frames", data=SERIES, maxshape=(None, 40, 50))
        file["depth"], file["spectrum"] = PLANE, PLANE.T
        for name in ("omega", "phi", "chi", "stage"):
            file[f"sample/{name}"] = RAMP % 99
        file["sample"].attrs["stage_indices"] = 0
        file["sample/depends_on"] = "/sample/omega"
        file["sample/omega"].attrs["depends_on"] = "phi"
        file["sample/chi"].attrs["transformation_type"] = "rotation"
    assert changed_by_compress("in.h5") == {"signal", "frames", "spectrum"}


def with_last(values, last):
    return np.append(values.reshape(-1)[:-1], values.dtype.type(last)).reshape(values.shape)


CLASSES = smooth((70, 30, 40)).round()
NO_FIELDS = {
    "classes": CLASSES,
    "in half precision": CLASSES.astype("f2"),
    "in bfloat16": CLASSES.astype("bfloat16"),
    "big-endian": CLASSES.astype(">f8"),
    "with holes": np.where(CLASSES > 90, np.nan, CLASSES),
    "all missing": CLASSES * np.nan,
    "with a marker": np.where(CLASSES > 90, np.float32(-9999.9), CLASSES),
    "with a huge marker": with_last(CLASSES, 1e20),
    "with a near marker": np.where(CLASSES > 90, np.float32(-99.9), CLASSES * 2),
    "with two markers": with_last(np.where(CLASSES > 90, np.float32(-99.9), CLASSES), -88.8),
    "a meshgrid": np.broadcast_to(-RAMP[:30, None], CLASSES.shape),
    "a meshgrid along its layers": np.broadcast_to(RAMP[:70, None, None], CLASSES.shape),
    "rising": np.repeat(RAMP, 30),
    "falling with holes": np.where(np.arange(3000) % 7, -RAMP, np.nan)[:, None],
}
FIELDS = {
    "whole but for the last": with_last(CLASSES, 100.5),
    "dry but for the last": with_last(CLASSES * 0, 0.5),
    "too large to have fractions": np.maximum(CLASSES - 50, 0) * np.float32(1e19),
    "rising but for the last": with_last(np.repeat(RAMP, 30), 4000.5),
    "rising in each piece": np.arange(1 << 17) % (1 << 16) / 3,
    "rising on two axes": RAMP.reshape(50, 60),
    "a meshgrid but for the last": with_last(np.broadcast_to(RAMP[:40], CLASSES.shape), 99.5),
    "a profile in no order": np.broadcast_to(RAMP[:70, None, None] % 90, CLASSES.shape),
    "complex": CLASSES * (1 + 1j),
}


@pytest.mark.parametrize("name", NO_FIELDS | FIELDS)
def test_values_tell_classes_and_axes_from_fields(name):
    summary = sz3_split.compress({"v": (NO_FIELDS | FIELDS)[name]}, "c", error_bound=3)
    assert summary.arrays[0].error_bound == (3 if name in FIELDS else 0)


def test_a_mapping_is_judged_by_names_attributes_and_axes_too():
    arrays = {"T": SERIES, "ps": PLANE, "grid/lon": PLANE, "few": PLANE[:20]}
    assert changed_in_mapping(arrays) == {"T", "ps"}
    arrays = {
        "T": xarray.DataArray(SERIES, dims=["time", "y", "x"]),
        "HT": xarray.DataArray(PLANE, dims=["y", "x"]),
        "phi": xarray.DataArray(SERIES, attrs={"units": "degrees_north"}),
    }
    assert changed_in_mapping(arrays) == {"T"}


@pytest.mark.parametrize("shape", [(1 << 20,), (64, 128, 128)])
def test_a_field_is_known_from_a_few_of_its_values(shape):
    source = MemorySource(smooth(shape))
    with mock.patch.object(source, "read", wraps=source.read) as read:
        assert field_values.survey(source).why_exact is None
    assert sum(call.args[0].size for call in read.call_args_list) <= 4096 < math.prod(shape)


def test_names():
    def taken(names):
        declared = [fields.Declared([name], PLANE.dtype, PLANE.shape) for name in names.split()]
        reasons = zip(names.split(), fields.why_exact(declared), strict=True)
        return " ".join(name for name, reason in reasons if not reason)

    assert not taken(
        "Latitude TLAT XLONG nav_lon lat2d lon_psi latCell grid_corner_lat xVertex x_rho node_y "
        "dcEdge DXT time scan_time time_bnds SecondOfDay TAREA areacella areaTriangle gw "
        "kiteAreasOnVertex weightsOnEdge gauss_weights LANDMASK mask_rho angleEdge gridSpacing "
        "edge_node_distances MAPFAC_MX SINALPHA LANDFRAC e1t e3w_0 glamt gphit coordinates"
    )
    real = (
        "T u v z x u_x velocity_x x_wind zFactorCorrected lat_heat_flux latent long_wave flat "
        "timeMonthly_avg_ssh time_mean leaf_area_index sea_ice_area_fraction masked_sst lifetime "
        "F E HGT h f pm Depth"
    )
    assert taken(real) == real
    for grid in ("XLAT XLONG F E HGT", "XC YC rA dxC Depth", "pm pn h f angle", "e1t e2t ff_f"):
        assert taken(f"sst {grid}") == "sst"
    assert taken("rho grid/X mesh/geometry") == "rho"
    assert taken("Grid/precipitation Grid/X") == "Grid/precipitation"


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_packed_classes_and_what_is_the_same_at_every_step(format):
    def packed(scale):
        return {"dtype": "i2", "scale_factor": scale, "add_offset": 10.0, "_FillValue": -32767}

    still = np.broadcast_to(np.where(PLANE > 90, np.nan, PLANE), SERIES.shape)
    arrays = {"still": still, "moves": with_last(still, 50.5), "HGT": SERIES, "coarse": SERIES * 9}
    arrays["halves"] = SERIES * 9
    arrays |= {"classes": SERIES.round() % 21, "soil": SERIES.round() % 8, "fine": SERIES}
    dataset = xarray.Dataset({name: (("Time", "y", "x"), one) for name, one in arrays.items()})
    dataset.HGT.attrs["stagger"] = ""
    scales = {"classes": 1 / 1024, "soil": 21 / 65534, "fine": 0.01, "coarse": 1.0, "halves": 0.5}
    dataset.to_netcdf("in.nc", format=format, encoding={k: packed(v) for k, v in scales.items()})
    rules = {"*": {"error_bound": 3}}
    assert changed_by_compress("in.nc", rules) == {"moves", "fine", "coarse", "halves"}


def test_a_small_variable_with_a_time_axis_makes_no_field_a_grid():
    arrays = {"sst": (("y", "x"), PLANE), "qc": (("time", "k"), np.zeros((1, 2), "f4"))}
    xarray.Dataset(arrays).to_netcdf("in.nc")
    assert changed_by_compress("in.nc") == {"sst"}


def test_warnings_and_advice_speak_of_the_variable_that_matters():
    def summary_of(**arrays):
        with h5py.File("in.h5", "w") as file:
            file.update(arrays | {"a_title": "text"})
        return sz3_split.compress("in.h5", "c.szsplit", variables=WILDCARD)

    assert summary_of().warnings[0].endswith("nothing that it matches holds numbers")
    summary = summary_of(few=PLANE[:2], pressure=SERIES.round())
    assert "no effect: /pressure holds only whole numbers" in summary.warnings[0]
    assert summary.notes[0].endswith("{'/pressure': {'error_bound': 'auto'}}")
    notes = " ".join(summary_of(T=SERIES, time=np.arange(9000), lat=SERIES).notes)
    assert "/time (72,000 bytes)" in notes
    assert "--var" not in notes


REAL_FIELDS = {
    "20171025_2056.Cloud_Top_Height.nc": {"HT"},
    "issue672.nc": {"azi_angle_trip"},
    "space_weather.nc": {"Ne"},
    "beyond_cf/gpm_swath.h5": {"NS/CSF/heightBB", "NS/CSF/widthBB", "NS/SLV/zFactorCorrected"},
    "beyond_cf/radar_sweep_Z.nc": {"Corrected_Intensity"},
    **{f"beyond_cf/{name}.nc": set() for name in ("mpas_mesh", "roms_history", "scrip_grid")},
    **{name: set() for name in ("beyond_cf/ugrid_mesh.nc", "Therm_6_2.nxs", "p45-1168.nxs")},
}


@pytest.mark.skipif(not FILES.exists(), reason="SZ3_SPLIT_FILES is not set")
@pytest.mark.parametrize("name", REAL_FIELDS)
def test_of_a_public_file_just_the_fields_change(name):
    assert changed_by_compress(FILES / name) == REAL_FIELDS[name]


@needs_data
def test_of_the_ocean_only_the_surface_changes():
    assert changed_by_compress(harness.DATA / "pop.SSH.12mon.nc") == {"SSH"}
