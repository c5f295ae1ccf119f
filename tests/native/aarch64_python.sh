#!/usr/bin/env bash
# Unpacks Debian's or Ubuntu's arm64 Python, with what the tests import, into a folder for qemu.
# Usage: aarch64_python.sh FOLDER PIP
set -euo pipefail
root=$(realpath -m "$1")
mkdir -p "$root"/apt/{lists,archives}/partial
touch "$root/apt/status"

# A package database of its own leaves the system's alone.
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
  -o "Dir::State=$root/apt" -o "Dir::State::status=$root/apt/status" -o "Dir::Cache=$root/apt")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6
for package in "$root"/apt/archives/*.deb; do dpkg -x "$package" "$root"; done

version=$(readlink "$root/usr/bin/python3")
"$2" install -q --target "$root/usr/lib/python3/dist-packages" --only-binary=:all: \
  --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
  --python-version "${version#python}" hypothesis ml_dtypes numpy pytest
