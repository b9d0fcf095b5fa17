# Runs the daemon against the fakes, inside the image, as the image's user.
set -eu
trap 'kill $(jobs -p) 2> /dev/null || true' EXIT
wait_until() {
  for _ in $(seq 60); do
    "$@" && return
    sleep 2
  done
  return 1
}
has_summary() { tweetwatch summaries | grep "Simulated summary"; }

[ "$(id -u)" = 10001 ]
tweetwatch demo --stand-ins > /tmp/fakes.log &
wait_until grep -qs json:// /tmp/fakes.log
eval "$(grep '^ *export ' /tmp/fakes.log)"
export TWEETWATCH_LISTEN=127.0.0.1:0 # the trial shares the host's ports
tweetwatch init --query acme --yes
tweetwatch run &
daemon=$!
wait_until test -e /data/tweetwatch.db.lock
sed -i 's/^threshold = [0-9]*/threshold = 2/; s/^interval = .*/interval = "10s"/' tweetwatch.toml
sed -i 's/^monthly_usd = [0-9]*/monthly_usd = 5000/' tweetwatch.toml
tweetwatch reload
wait_until has_summary
kill $daemon
wait $daemon
echo "Every step passed."
