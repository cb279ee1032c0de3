"""What `-h` prints for each command. It fits a screen, and `--help` lists every option."""

import textwrap

_WIDTH = 80
_PROGRAM = """\
usage: sz3_split COMMAND FILE... [options]

Compresses scientific arrays, files and folders to a chosen error bound.

  sz3_split compress run.nc -e 0.01     writes run.nc.szsplit
  sz3_split compress *.nc               no bound: every bit is kept
  sz3_split decompress run.nc.szsplit   writes run.nc
  sz3_split info run.nc.szsplit

  compress    write a container
  decompress  restore it, or a part of it
  info        show what it holds
  verify      check it, also against the original
  repack      compress variables inside an HDF5 or NetCDF file or a Zarr store
  estimate    try several bounds and codecs on a sample
  plot        draw a slice and its error
  report      show where a job's time went
  config      print what compilers and HDF5's tools need
  kernels     compile the GPU's kernels ahead of time

Inputs are never deleted, and no file is replaced without -f.
sz3_split COMMAND -h shows a command's main options, and --version the release.
"""

_COMMANDS = {
    "compress": """\
  sz3_split compress run.nc -e auto --verify       writes run.nc.szsplit
  sz3_split compress *.nc                          no bound: every bit is kept
  sz3_split compress run.nc --var T:abs=0.01       only T is lossy
  sz3_split compress archive/ --ratio 20           writes archive.szsplit/
  sz3_split compress t.f32 -d 128 128 96 -e 0.01   a raw volume

  -e E              the largest error, or auto: one to suit each plane
  --error-mode M    -e is abs (default), rel, pwrel, psnr or detail
  --ratio R         instead of -e: make it R times smaller
  --var T:abs=E     a bound for the variables that match; may be repeated
  -d X Y Z          a raw volume's dimensions, fastest first
  --data_type TYPE  its type, unless that is float32
  --verify          read the output back, before you delete the original
  -o PATH           another output, a folder for several, or - for stdout
  -f, --force       replace an output that exists
  --resume          go on from an interrupted run
  -t N, --mpi       N workers (default: the cores, up to 16), or MPI's ranks
""",
    "decompress": """\
  sz3_split decompress run.nc.szsplit                       writes run.nc
  sz3_split decompress *.szsplit -o restored/
  sz3_split decompress run.nc.szsplit --dataset T -o T.npy
  sz3_split decompress t.f32.szsplit --region : : 48 -o plane.npy

  -o PATH          another output, a folder for several, or - for stdout;
                   an array is raw, unless it is named .npy, .h5, .nc or .zarr
  --dataset NAME   only this variable
  --region A:B...  only these ranges, fastest axis first
  --salvage        recover every sound tile of a damaged container
  -f, --force      replace an output that exists
  --resume         go on from an interrupted run
  -t N, --mpi      N workers (default: the cores, up to 16), or MPI's ranks
""",
    "repack": """\
  sz3_split repack run.nc -e 0.01 --verify   writes run.repacked.nc
  sz3_split repack archive/ --var T:abs=0.01 -o small/

  -e E             the largest error, or auto: one to suit each plane
  --error-mode M   -e is abs (default), rel, pwrel, psnr or detail
  --var T:abs=E    a bound for the variables that match; may be repeated
  --verify         read the output back, before you delete the original
  -o PATH          another output, or a folder for several
  -f, --force      replace an output that exists
  -t N, --mpi      N workers (default: the cores, up to 16), or MPI's ranks
""",
    "verify": """\
  sz3_split verify *.szsplit                          the checksums
  sz3_split verify run.nc.szsplit --original run.nc   also every value

  --original PATH  the file or folder that was compressed or repacked
  --report F.html  write the evidence as one page
  --dataset NAME   only this variable
  --json           print the result as JSON
""",
    "info": """\
  sz3_split info run.nc.szsplit
  sz3_split info run.nc.szsplit --dataset T

  --dataset NAME  the details of this variable
  --bounds        the bound of each plane
  --json          print the result as JSON
""",
    "estimate": """\
  sz3_split estimate archive/ -e auto --write-rules rules.toml
  sz3_split estimate run.nc --dataset T -e 0.1 0.01
  sz3_split estimate t.f32 -d 128 128 96 --ratio 10 20

  -e E...           the bounds to try
  --var T:abs=E     a rule, as for compress; --rules FILE reads several
  --write-rules F   save each variable's rule, to edit and keep
  --ratio R...      the ratios to find bounds for
  --dataset NAME    the variable of a file that has several
  -d X Y Z          a raw volume's dimensions, fastest first
  --compressor C    try only sz3, zfp or spline
""",
    "plot": """\
  sz3_split plot t.f32.szsplit --original t.f32   writes t.f32.png
  sz3_split plot run.nc.szsplit --dataset T --region : 64 : -o side.pdf

  --original FILE  what was compressed, to draw the error too
  --dataset NAME   the variable of a container that has several
  --region A:B...  the plane or line, fastest axis first
  -o PATH          another picture: .png, .svg or .pdf
  -f, --force      replace a picture that exists
""",
    "report": """\
  sz3_split compress run.nc -e 0.01 --trace job.json
  sz3_split report job.json   writes job.html

  -o PATH      another page: .html or .png
  -f, --force  replace a page that exists
""",
    "config": """\
  sbatch --nodes=8 $(sz3_split config --sbatch) compress archive/ -e 0.01
  cc main.c $(sz3_split config --cflags --libs)
  export HDF5_PLUGIN_PATH=$(sz3_split config --plugin-path)
  h5repack -f T:$(sz3_split config --h5repack -e 0.01) run.h5 small.h5
""",
    "kernels": """\
  sz3_split kernels                                      all, for this machine
  sz3_split kernels --target sm_90 --data_type float32   needs no GPU

The variable SZ3_SPLIT_CACHE names the folder that they are kept in.
""",
}


def short_help(program: str, usage: str, description: str | None) -> str:
    """`program` ends in the command's name, if there is one."""
    if not (command := program.partition(" ")[2]):
        return _PROGRAM
    about = textwrap.fill(description or "", _WIDTH)
    return f"{usage}{about}\n\n{_COMMANDS[command]}\n{program} --help lists every option.\n"
