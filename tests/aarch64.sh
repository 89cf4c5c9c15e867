#!/usr/bin/env bash
# Check every digest on AArch64 under QEMU. Needs Debian 12 with qemu-user. Unpacks into the given folder.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$(realpath -m "${1:-build/aarch64}")

if [ ! -e "$root/ready" ]; then
  mkdir -p "$root"/apt/{lists/partial,archives/partial}
  : >"$root/apt/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o "Dir::State::lists=$root/apt/lists" -o "Dir::State::status=$root/apt/status" -o "Dir::Cache=$root/apt")
  "${apt[@]}" update
  "${apt[@]}" -y --download-only --no-install-recommends install python3.11 libstdc++6 libgomp1
  for package in "$root"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done
  python3 -m pip install -q --target "$root/site" --python-version 3.11 --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 numba scikit-learn
  touch "$root/ready"
fi

NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES="" PYTHONPATH="$root/site" \
  qemu-aarch64 -L "$root" "$root/usr/bin/python3.11" -m tests.catalog
