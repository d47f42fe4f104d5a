# What package and matrix share. They work in a temporary folder, so nothing is found in the
# checkout by accident.
repo=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

# Builds the sdist, and the wheel from it, and sets $sdist and $wheel.
build_and_audit() {
    CTENSOR_CFLAGS="-Wall -Wextra -Werror" python -m build --quiet --outdir dist "$repo"
    sdist=$(echo "$work"/dist/*.tar.gz) wheel=$(echo "$work"/dist/*-cp311-abi3-*.whl)
    echo "The wheel has $(stat -c %s "$wheel") bytes."
    [ "$(stat -c %s "$wheel")" -lt 3000000 ]
    abi3audit --strict "$wheel"
    auditwheel show "$wheel" | tr '\n' ' ' | grep -o 'platform tag: "manylinux[^"]*"'
    python -m zipfile --extract "$wheel" unpacked
    if readelf --dynamic unpacked/ctensor/*.so | grep NEEDED | grep -Ev '\[(lib[cm]\.|ld-linux)'; then
        return 1
    fi
}

# clean_install PYTHON PIP_ARGUMENTS... makes the environment ./env afresh.
clean_install() {
    "$1" -m venv --clear env
    shift
    install_more "$@"
}

install_more() {
    env/bin/python -m pip install --quiet --no-compile "$@"
}

run_tests() {
    PATH=$work/env/bin:$PATH python -m pytest --quiet -p no:cacheprovider "$@"
}
