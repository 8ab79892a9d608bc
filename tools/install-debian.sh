#!/bin/sh
# Install those of the named Debian packages that are missing.
set -eu
missing=
for name in "$@"; do
  dpkg-query --show --showformat='${Status}' "$name" 2>/dev/null | grep -q ' installed' || missing="$missing $name"
done
[ -n "$missing" ] || exit 0
sudo=; [ "$(id -u)" = 0 ] || sudo=sudo
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
