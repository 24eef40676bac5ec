# Sourced by the other scripts: installs the dependencies into .env/ and puts them on PATH.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
prefix=$root/.env

# Installs the packages of the environment file $1 into the folder $2, unless they are there.
install_environment() {
  local tool
  cmp -s "$1" "$2/environment.yml" && return
  tool=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "kvgraft: building needs micromamba, mamba or conda on PATH" >&2
    exit 1
  }
  echo "Installing dependencies into $2" >&2
  rm -rf "$2"
  "$tool" env create --yes --quiet --prefix "$2" --file "$1" >&2
  cp "$1" "$2/environment.yml"
}

# Builds targets in the folder $1, which is first configured with the CMake argument $2 unless it has been.
build_in() {
  if [ ! -f "$1/build.ninja" ] || ! grep -qxF -- "$(sed 's/^-D//; s/=/:STRING=/' <<<"$2")" "$1/CMakeCache.txt"; then
    cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING \
      -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 "$2" \
      -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_CXX_COMPILER_LAUNCHER="$prefix/bin/ccache" \
      -DCMAKE_C_COMPILER="$prefix/bin/gcc" -DCMAKE_CXX_COMPILER="$prefix/bin/g++" >&2
  fi
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:3}" >&2
}

install_environment "$root/environment.yml" "$prefix"
prefix=$(cd "$prefix" && pwd -P)
export PATH=$prefix/bin:$PATH
# Lets the wheel's and the sanitizers' build folders take what the ordinary one has compiled.
export CCACHE_BASEDIR=$root CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
export KVGRAFT_PTX_CACHE=$root/build/ptx-cache
# A failing suite prints its failures alone, or they would be lost among the passes.
export GTEST_BRIEF=1
