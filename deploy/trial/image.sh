#!/bin/bash
# Builds the image with no Docker and no registry, on a Debian base, and runs in-image.sh in it.
source "$(dirname "$0")/common.sh"

buildah="buildah --root $work/storage --runroot $work/run --storage-driver vfs"
export BUILDAH_ISOLATION=chroot BUILDAH_FORMAT=docker

base=$($buildah from scratch)
$buildah add --quiet "$base" "$trial/debian" /
install_python "$work/python"
$buildah add --quiet "$base" "$work/python" /
$buildah config --env PATH=/opt/python3.15/bin:/usr/local/bin:/usr/bin:/bin "$base"
$buildah commit --quiet --rm "$base" localhost/debian

copy_clone_to "$work/clone"
make -C "$work/clone" image BUILD="$buildah bud" \
  IMAGE_FLAGS="--pull-never --build-arg BASE=localhost/debian --build-arg PIP_NO_INDEX=1"

container=$($buildah from --pull-never localhost/tweetwatch)
$buildah copy --quiet "$container" deploy/trial/in-image.sh /
$buildah run "$container" bash /in-image.sh
