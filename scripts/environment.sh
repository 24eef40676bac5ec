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

install_environment "$root/environment.yml" "$prefix"
prefix=$(cd "$prefix" && pwd -P)
export PATH=$prefix/bin:$PATH
