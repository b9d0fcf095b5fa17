#!/bin/bash
# Uses both units as an operator would, inside the virtual machine that systemd.sh boots.
set -Eeu
trap 'echo "FAILED: $BASH_COMMAND"; journalctl --no-pager -n 40 -u "tweetwatch*"' ERR
export TERM=dumb
config=/etc/tweetwatch/tweetwatch.toml
secrets=/etc/tweetwatch/.env

print_step() { echo "[${SECONDS}s] $*"; }
has_metric() { curl -sf http://127.0.0.1:9464/metrics | grep -E "^tweetwatch_$1" > /dev/null; }
has_page() { curl -sf --user any:made-up-password "http://127.0.0.1:9465$1" | grep -qF "$2"; }
get_property() { systemctl show --value --property "$2" "$1"; }
has_restarted() { [ "$(get_property "$1" NRestarts)" = 1 ] && systemctl --quiet is-active "$1"; }
expect_failure() { ! "$@"; }
wait_until() {
  local deadline=$((SECONDS + 600))
  until "$@"; do
    [ $SECONDS -lt $deadline ] || return 1
    sleep 3
  done
}

print_step "fakes for the provider, the model and a webhook"
PYTHONUNBUFFERED=1 tweetwatch demo --stand-ins > /tmp/fakes.log &
wait_until grep -qs json:// /tmp/fakes.log
sed -n 's/^ *export //p' /tmp/fakes.log | tr ' ' '\n' >> $secrets
echo "NOTIFY_URL=$(grep -o 'json://.*' /tmp/fakes.log)" >> $secrets
grep ^TWEETWATCH_ $secrets >> /etc/tweetwatch/web.env
echo "TWEETWATCH_WEB_PASSWORD=made-up-password" >> /etc/tweetwatch/web.env

# Reloading the web unit runs a check with its user, groups and sandbox.
cat > /usr/local/bin/check-web-unit <<'END'
#!/bin/sh -e
grep -q made-up-password /etc/tweetwatch/web.env
daemon=/proc/$(cat /etc/tweetwatch/daemon.pid)
for path in /etc/tweetwatch/.env $daemon/root/etc/tweetwatch/.env $daemon/environ $daemon/mem; do
  if (: < "$path") 2> /dev/null; then echo "the web unit can open $path"; exit 1; fi
done
END
chmod +x /usr/local/bin/check-web-unit
mkdir /etc/systemd/system/tweetwatch-web.service.d
printf '[Service]\nExecReload=/usr/local/bin/check-web-unit\n' \
  > /etc/systemd/system/tweetwatch-web.service.d/check.conf
check_web_unit() {
  get_property tweetwatch MainPID > /etc/tweetwatch/daemon.pid
  systemctl reload tweetwatch-web
}

print_step "start, on $(systemctl --version | head -1)"
sh -e /clone/start.sh
curl -sf http://127.0.0.1:9464/healthz

print_step "a summary, by the model and delivered"
wait_until has_metric 'deliveries_total\{outcome="sent"\} [1-9]'
wait_until has_page /summaries "Simulated summary"
expect_failure curl -sf http://127.0.0.1:9465/

print_step "the web unit cannot read the keys"
check_web_unit

print_step "a reload applies a new watch and a new secret, in the same process"
main_pid=$(get_property tweetwatch MainPID)
echo "SECOND_URL=$(grep -o 'json://.*' /tmp/fakes.log)" >> $secrets
sed -i 's/^main = .*/&\nsecond = "${SECOND_URL}"/' $config
printf '[[watch]]\nname = "editor"\nquery = "editor"\nabout = "An editor"\n' >> $config
systemctl reload tweetwatch
wait_until has_metric 'deliveries_waiting\{destination="second"\}'
wait_until has_page / editor

print_step "a reload rejects an invalid config, and the daemon keeps running"
sed -i '1i listen = "127.0.0.1:9999"' $config
expect_failure systemctl reload tweetwatch
journalctl -u tweetwatch | grep "error: a change to listen needs a restart"
sed -i 1d $config
tweetwatch reload
[ "$(get_property tweetwatch MainPID)" = "$main_pid" ]

print_step "commands, as root"
tweetwatch doctor
tweetwatch try acme > /dev/null
tweetwatch ask "What do people say of acme?"
tweetwatch notify-test
tweetwatch backfill editor --since 2d --yes
tweetwatch label editor --since 2d --until 1d --again --yes > /tmp/labelled
grep -v "no posts" /tmp/labelled
tweetwatch status

print_step "both units restart after SIGKILL"
systemctl kill --signal KILL tweetwatch tweetwatch-web
wait_until has_restarted tweetwatch
wait_until has_restarted tweetwatch-web

print_step "a restart, after root has replaced the secrets file"
install -m 600 $secrets /tmp/secrets
mv /tmp/secrets $secrets
systemctl restart tweetwatch tweetwatch-web
curl -sf http://127.0.0.1:9464/healthz
wait_until has_page /summaries "Simulated summary"
check_web_unit
[ -z "$(find /var/lib/tweetwatch ! -user tweetwatch)" ]

print_step "a stop is clean"
systemctl stop tweetwatch tweetwatch-web
[ "$(get_property tweetwatch Result) $(get_property tweetwatch-web Result)" = "success success" ]
expect_failure grep Traceback <(journalctl -u "tweetwatch*")

echo "Every step passed, in ${SECONDS}s."
