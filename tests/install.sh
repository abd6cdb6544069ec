#!/usr/bin/env bash
# Installs the last commit in every way that a user can, outside the checkout. Each install runs the
# README without the extras, and then with them, together with the page on Dask and PyTorch.
#
#   tests/install.sh [wheel] [oldest] [sdist] [git] [crate] [msrv]     (default: all)
#
# OLDEST_PYTHON and OLDEST_CARGO are the programs for `oldest` and `msrv`; the defaults follow from
# pyproject.toml and Cargo.toml. Set WORK to keep the builds from one run to the next.
set -euo pipefail

checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
if [ -z "${WORK:-}" ]; then
  WORK=$(mktemp -d)
  trap 'rm -rf "$WORK"' EXIT
fi
export CARGO_TARGET_DIR=$WORK/target MPLBACKEND=agg
# The Rust checks run next to nothing, so they need no optimisation.
export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false
unset PYTHONPATH
mkdir -p "$WORK" && cd "$WORK"
rm -rf source && git clone --quiet "$checkout" source

declared() { sed -n "s/^$1 = \"[>=]*\(.*\)\"/\1/p" "source/$2"; }

new_environment() { "${1:-python3}" -m venv --clear env; }

install() { env/bin/pip install --quiet --no-compile "$@"; }

tool() {
  [ -x builder/bin/uv ] || { python3 -m venv builder && builder/bin/pip install --quiet maturin uv; }
  echo "$WORK/builder/bin/$1"
}

# uv installs PyTorch in a small part of the time that pip takes.
install_extras() {
  "$(tool uv)" pip install --quiet --python env/bin/python --requirements source/pyproject.toml \
    --extra plot --extra dask --extra torch "$@"
}

# Without the extras, it stops at the first block that needs one.
run_pages() {
  env/bin/python - "$1" <<'PYTHON'
import doctest, importlib.util, pathlib, re, sys
import optics_rs

can_plot = importlib.util.find_spec("matplotlib") is not None
assert can_plot == (sys.argv[1] == "extras")
assert pathlib.Path(optics_rs.__file__).is_relative_to(sys.prefix)
assert pathlib.Path(optics_rs.__file__).with_name("py.typed").exists()
pages = "source/README.md", "source/docs/large.md"
text = "".join(pathlib.Path(page).read_text(encoding="utf-8") for page in pages)
ran, variables = 0, {"__name__": "__main__"}
for code in re.findall(r"^```(?:python|pycon)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
    try:
        exec(doctest.script_from_examples(code) if code.startswith(">>>") else code, variables)
    except ImportError as error:
        if can_plot or "optics_rs[" not in str(error):
            raise
        print("Without the extra:", error)
        break
    ran += 1
if can_plot:
    model = optics_rs.OPTICS(min_samples=2).fit([[0], [1], [5], [6]])
    optics_rs.plot.reachability(model).figure.savefig("reachability.png")
assert ran, "No example of the README ran."
print(f"{ran} blocks ran, {sys.argv[1]}.")
PYTHON
}

try_package() {
  new_environment
  install "$1"
  run_pages bare
  install_extras
  run_pages extras
}

maturin_in_source() {
  local maturin
  maturin=$(tool maturin)
  (cd source && "$maturin" "$@")
}

check_wheel() {
  rm -rf wheel
  maturin_in_source build --release --locked --out ../wheel
  try_package wheel/optics_rs-*-abi3-*.whl
}

check_sdist() {
  rm -rf sdist
  maturin_in_source sdist --out ../sdist
  try_package sdist/optics_rs-*.tar.gz
}

check_git() { try_package "git+file://$WORK/source"; }

# The wheel of the `wheel` step, with every requirement at its lower bound.
check_oldest() {
  new_environment "${OLDEST_PYTHON:-python$(declared requires-python pyproject.toml)}"
  install_extras --resolution lowest-direct
  install wheel/optics_rs-*.whl hdbscan pandas pillow pytest
  env/bin/pip freeze | grep -E '^(dask|matplotlib|numpy|scikit-learn|scipy|torch)=='
  run_pages extras
  # Old libraries warn of each other's deprecations.
  env/bin/pytest --quiet -W ignore::DeprecationWarning source/tests/test_{stored_models,docs}.py
}

check_crate() {
  (cd source && cargo package --locked && RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps)
  rm -rf user && cargo new --quiet --vcs none user
  tar -xzf "target/package/optics_rs-$(declared version Cargo.toml).crate" -C user
  # shellcheck disable=SC2016
  sed -n '/^```rust$/,/^```$/{/^```/!p}' source/README.md >user/src/main.rs
  grep --quiet optics_rs user/src/main.rs
  (cd user && cargo add --quiet --path optics_rs-* && cargo run --quiet)
}

check_msrv() {
  local cargo=${OLDEST_CARGO:-cargo +$(declared rust-version Cargo.toml)}
  $cargo --version
  (cd source && $cargo check --quiet --locked --features python)
}

[ $# -gt 0 ] || set -- wheel oldest sdist git crate msrv
for step; do
  echo "== $step"
  "check_$step"
done
echo "Passed: $*"
