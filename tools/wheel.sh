#!/usr/bin/env bash
# wheel.sh DIR writes a wheel that brings the libraries that it needs, with their licences, and prints its path.
# `./dev wheel` calls it.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

pip wheel -q --disable-pip-version-check --no-deps -w "$scratch/plain" . >&2
auditwheel repair -w "$scratch/repaired" "$scratch"/plain/*.whl 2>"$scratch/log" >&2 || { cat "$scratch/log" >&2 && exit 1; }
wheel unpack -d "$scratch/unpacked" "$scratch"/repaired/*.whl >&2
contents=$(echo "$scratch"/unpacked/*)
licences=$(echo "$contents"/*.dist-info)/licenses
for library in "$contents"/rabbet.libs/*; do
    # auditwheel has put a hash into each name.
    package=$(dpkg-query -S "*/$(basename "$library" | sed -E 's/-[0-9a-f]{8}\././')" | sed -n '1s/:.*//p')
    install -D -m 644 "/usr/share/doc/$package/copyright" "$licences/$package/copyright"
done
# Debian's notices refer to these.
cp -rL /usr/share/common-licenses "$licences"
mkdir -p "$1"
rm -f "$1"/rabbet-*.whl
wheel pack -d "$1" "$contents" >&2
readlink -f "$1"/rabbet-*.whl
