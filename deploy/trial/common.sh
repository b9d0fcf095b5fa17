# Shared by the trials. Run them from the repository root, with a directory that make has populated.
set -euo pipefail

trial=$(realpath "$1")
work=$(mktemp --directory "$trial/work.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT

# Copies the files that Git does not ignore, and so no keys, and adds the wheels.
copy_clone_to() {
  mkdir -p "$1"
  git ls-files -z --cached --others --exclude-standard | tar --null -T - -c | tar -x -C "$1"
  cp "$trial"/wheels/*.whl "$1/deploy/wheels/"
}

# Prints the Nth shell block of the manual. The trials run these blocks to test them.
print_manual_block() {
  awk -v position="$1" '/^```/ { inside = /^```sh/ && ++block == position; next } inside' \
    docs/deployment.md
}

# Runs the manual's command that installs Python, with the directory $1 as the root file system.
install_python() (
  target_root=$1
  micromamba() {
    command micromamba "${@/#\/opt/$target_root/opt}" --relocate-prefix /opt/python3.15 --quiet
  }
  eval "$(print_manual_block 1)"
)
