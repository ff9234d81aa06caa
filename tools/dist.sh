#!/usr/bin/env bash
# dist.sh BUILD DIR [RUNTIME...] writes a folder that runs wherever it is moved. `./dev dist` calls it.
# For a cross build, SYSROOT is where its libraries are.
set -euo pipefail
shopt -s nullglob
build=$1 target=$2
shift 2

if [[ -e $target && -n $(ls -A -- "$target") ]]; then
    echo "dist: '$target' is not an empty folder" >&2
    exit 1
fi
for runtime in "$@"; do
    if [[ ! $runtime =~ ^[a-z]+$ || ! -d $build/lib/rabbet/runtimes/$runtime ]]; then
        echo "dist: '$runtime' is not among the runtimes:" $(ls "$build/lib/rabbet/runtimes") >&2
        exit 2
    fi
done

# Takes a backend's name. Its wheel also holds Python's extensions, which stay behind.
copy_runtime() {
    local source file wheels notices=$target/licenses/$1 folder=$target/lib/rabbet/runtimes/$1
    source=$(readlink -f "$build/lib/rabbet/runtimes/$1")
    wheels=$(sed -n 's/^RABBET_WHEELS:[A-Z]*=//p' "$build/CMakeCache.txt")
    mkdir -p "$folder" "$notices"
    for file in "$source"/lib*.so* "$source"/cache.jso[n]; do
        [[ ${file##*/} == libpywrap* ]] || cp "$file" "$folder"
    done
    case $1 in
    onnxruntime) cp "$wheels"/onnxruntime/{LICENSE,ThirdPartyNotices.txt} "$notices" ;;
    openvino) cp -r "$wheels"/openvino-*.dist-info/licenses/. "$notices" ;;
    litert) cp -r "$wheels"/ai_edge_litert-*.dist-info/licenses/. "$notices" ;;
    esac
}

# Takes a program or a library, and copies what that needs. The C and C++ runtimes are the system's: they must match
# its loader and its drivers.
copy_dependencies() {
    local name path package
    for name in $(patchelf --print-needed "$1"); do
        [[ ! -e $target/lib/$name && ! $name =~ ^(ld-linux|lib(c|m|dl|pthread|rt|gcc_s|stdc\+\+)\.so) ]] || continue
        if [[ -n ${SYSROOT:-} ]]; then
            path=$SYSROOT/usr/lib/aarch64-linux-gnu/$name
            package=$(awk -v name="$name" '{ file = $2; sub(".*/", "", file) } file == name { print $1; exit }' "$SYSROOT/contents")
        else
            path=$(ldd "$1" | awk -v name="$name" '$1 == name { print $3 }')
            package=$(dpkg-query -S "*/$name" | sed -n '1s/:.*//p')
        fi
        cp -L "$path" "$target/lib/$name"
        patchelf --set-rpath '$ORIGIN' "$target/lib/$name"
        install -D -m 644 "${SYSROOT:-}/usr/share/doc/$package/copyright" "$target/licenses/$package/copyright"
        copy_dependencies "$path"
    done
}

cmake --install "$build" --prefix "$target" --strip >/dev/null
for file in "$target"/{bin/rabbet,lib/librabbet.so,lib/rabbet/rabbet-worker}; do
    copy_dependencies "$file"
done
# Debian's notices refer to these.
cp -rL /usr/share/common-licenses "$target/licenses"
for runtime in "${@:-onnxruntime}"; do
    copy_runtime "$runtime"
done
mkdir -p "$target/licenses/rabbet"
mv "$target/share/doc/rabbet/LICENSE" "$target/licenses/rabbet"
rm -r "$target/share/doc"
patchelf --set-rpath '$ORIGIN/../lib' "$target/bin/rabbet"
patchelf --set-rpath '$ORIGIN/..' "$target/lib/rabbet/rabbet-worker"
patchelf --set-rpath '$ORIGIN' "$(readlink -f "$target/lib/librabbet.so")"
echo "dist: wrote $target ($(du -sh "$target" | cut -f1))" >&2
