# Sourced by the other scripts: `use_environment EXTRAS` installs passloom with those extras into
# the checkout's .venv, once for each version of pyproject.toml, and puts it on the PATH.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# The versions of Python that pyproject.toml declares, oldest first.
mapfile -t python_versions < <(
  sed -n 's/.*"Programming Language :: Python :: \(3\.[0-9]*\)".*/\1/p' "$root/pyproject.toml"
)

version_of() {
  "$1" -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null
}

find_python() {
  local candidate
  for candidate in ${PYTHON:-python3 ${python_versions[@]/#/python}}; do
    if [[ " ${python_versions[*]} " == *" $(version_of "$candidate") "* ]]; then
      echo "$candidate"
      return
    fi
  done
  echo "passloom needs Python ${python_versions[0]} to ${python_versions[-1]};" \
    "name one in the variable PYTHON" >&2
  return 1
}

# Prints an interpreter of exactly this version: one on the PATH, or else conda-forge's.
python_of_version() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/passloom/python-$1 candidate
  for candidate in python3 "python$1" "$prefix/bin/python"; do
    if [ "$(version_of "$candidate")" = "$1" ]; then
      "$candidate" -c 'import sys; print(sys.executable)'
      return
    fi
  done
  conda_install "Python $1" "$prefix" "python=$1" && echo "$prefix/bin/python"
}

# conda_install WHAT PREFIX PACKAGE...
conda_install() {
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is needed to install $1; see docs/installing.md" >&2
    return 1
  fi
  local action=create
  [ -d "$2/conda-meta" ] && action=install
  echo "Installing $1 into $2" >&2
  micromamba "$action" --quiet --yes --prefix "$2" --override-channels --channel conda-forge \
    "${@:3}" >&2
}

use_environment() {
  local extras=${1:-} venv=$root/.venv python
  local stamp=$venv/installed-${extras:-base}
  if [ ! -x "$venv/bin/pip" ]; then
    python=$(find_python)
    "$python" -m venv "$venv"
  fi
  if ! cmp -s "$root/pyproject.toml" "$stamp"; then
    echo "Installing passloom into $venv (the MLIR wheels take about 800 MB)" >&2
    "$venv/bin/pip" install --quiet --editable "$root${extras:+[$extras]}" >&2
    cp "$root/pyproject.toml" "$stamp"
  fi
  export PATH=$venv/bin:$PATH
}

# Installs a Vulkan driver that runs on the CPU, the loader and spirv-val, where the tests look.
install_vulkan() {
  local prefix=${PASSLOOM_VULKAN_PREFIX:-$root/.vulkan}
  if [ -e "$prefix/lib/libvulkan_lvp.so" ] && [ -x "$prefix/bin/spirv-val" ]; then
    return
  fi
  conda_install "lavapipe, the Vulkan loader and spirv-tools" "$prefix" \
    'mesa-lavapipe>=26.1' libvulkan-loader spirv-tools
}
