#!/bin/bash
# Installs by docs/deployment.md, boots the result with no network, and runs inside.sh in it.
source "$(dirname "$0")/common.sh"

root=$work/root
cp -a "$trial/debian" "$root"
copy_clone_to "$root/clone"

install_python "$root"
print_manual_block 2 > "$root/clone/install.sh"
print_manual_block 3 > "$root/clone/start.sh"

cat > "$root/clone/tweetwatch.toml" <<'END'
[provider]
index_lag = "5s"
[budget]
monthly_usd = 5000
[summary]
threshold = 10
min_spacing = "1h"
[notify]
main = "${NOTIFY_URL}"
[[watch]]
name = "acme"
query = "acme"
interval = "10s"
lookback = "0"
END
touch "$root/clone/.env"

# Installing needs no systemd, and is many times faster outside the emulator.
env -i PATH=/usr/sbin:/usr/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/clone/deploy/wheels PIP_QUIET=1 \
  chroot "$root" sh -ec 'cd /clone; . ./install.sh'

cat > "$root/etc/systemd/system/trial.service" <<'END'
[Unit]
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
Environment=HOME=/root
ExecStart=/clone/deploy/trial/inside.sh
StandardOutput=tty
TTYPath=/dev/ttyS0
END
mke2fs -q -t ext4 -d "$root" "$work/disk" 3G

kernel_options="root=/dev/vda rw console=ttyS0 quiet systemd.wants=trial.service"
timeout 30m qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 3G -nic none \
  -display none -monitor none -serial stdio -no-reboot \
  -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
  -kernel "$root"/boot/vmlinuz-* -initrd "$root"/boot/initrd.img-* \
  -append "$kernel_options systemd.mask=serial-getty@ttyS0.service" \
  < /dev/null | tee "$trial/systemd.log"
grep -q '^Every step passed' "$trial/systemd.log"
