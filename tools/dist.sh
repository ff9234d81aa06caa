#!/usr/bin/env bash
# dist.sh BUILD DIR [RUNTIME...] writes a folder that runs wherever it is moved. `./dev dist` calls it.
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
    wheels=${source%/site-packages/*}/site-packages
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

# The C and C++ runtimes are the system's: they must match its loader and its drivers.
copy_dependencies() {
    local name path package
    ldd "$target"/{bin/rabbet,lib/librabbet.so,lib/rabbet/rabbet-worker} | awk '$2 == "=>" { print $1, $3 }' | sort -u |
        while read -r name path; do
            [[ ! $name =~ ^(ld-linux|lib(c|m|dl|pthread|rt|gcc_s|stdc\+\+)\.so) ]] || continue
            cp -L "$path" "$target/lib/$name"
            patchelf --set-rpath '$ORIGIN' "$target/lib/$name"
            package=$(dpkg-query -S "*/$name" | sed -n '1s/:.*//p')
            mkdir -p "$target/licenses/$package"
            cp "/usr/share/doc/$package/copyright" "$target/licenses/$package"
        done
    # Debian's notices refer to these.
    cp -rL /usr/share/common-licenses "$target/licenses"
}

cmake --install "$build" --prefix "$target" --strip >/dev/null
copy_dependencies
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
