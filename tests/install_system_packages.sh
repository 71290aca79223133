#!/usr/bin/env bash
# ns-export imports Open3D and PyMeshLab, ns-render needs ffmpeg, and the viewer's tests need a browser and npm.
set -euo pipefail
packages=(libgl1 libegl1 libusb-1.0-0 libgomp1 ffmpeg chromium)
extras=$(command -v npm >/dev/null || echo npm)

if ! command -v apt-get >/dev/null; then
  echo "The tests need this system's equivalents of: ${packages[*]}"
  exit 0
fi
# Ubuntu has Chromium under another name.
apt-cache show chromium >/dev/null 2>&1 || ! grep -qs '^ID=ubuntu' /etc/os-release || packages[-1]=chromium-browser
packages+=($extras)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  echo "Installing ${packages[*]}"
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"
fi
