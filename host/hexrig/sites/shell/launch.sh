# Runs one program to its end and packs its results. The host defines write_files, link_files and start.

# The program must be stopped and the folder removed even when the connection is gone.
trap '' HUP PIPE
exec 3<&0 < /dev/null
helpers=
end_helpers() {
  for helper in $helpers; do kill -KILL "$helper" "-$helper"; done 2> /dev/null
}
trap 'end_turn; end_helpers' EXIT

report_missing() {
  missing=
  for key in $keys; do
    [ -f "store/$key" ] || [ -f "$transit/$key" ] || missing="$missing $key"
  done
  [ -z "$missing" ] && return
  say missing $missing
  say large store/*-*
  say end
  exit
}

say_temperatures() {
  readings=
  for zone in "$thermal"/thermal_zone*; do
    read -r kind < "$zone/type" && read -r value < "$zone/temp" && readings="$readings ${kind##* }=$value"
  done 2> /dev/null
  say "$1" "$readings"
}

write_files || fail "Cannot write in $top."
report_missing
for tool in setsid tar stat; do
  command -v $tool > /dev/null || fail "There is no '$tool' here; toybox and busybox both provide it."
done

# A pulse lets the host tell a long run from a dead device.
setsid sh -c 'while sleep 1 && kill -0 $0; do echo "$1"; done' $$ "${mark}pulse" >&2 3<&- &
helpers=$!

if ! take_turn; then
  touch "$transit"
  say busy "${holder%.*}"
  say end
  exit
fi
admit
verify
evict
sweep
report_missing

run=$top/runs/$token
folder=$run/work
mkdir -p "$folder" "$transit" && (cd "$folder" && link_files) || fail "Cannot write in $top."
say_temperatures before
say started
begin() {
  trap - HUP PIPE && cd "$folder" && umask 022 && start
}
if [ -n "$live" ]; then
  say started >&2
  begin 3<&- &
else
  begin > "$run/out" 2> "$run/err" 3<&- &
fi
program=$!

# SIGTERM comes first, so that a launcher releases its power vote. A small busybox sleeps only whole seconds.
stop=': > "$0"; kill -TERM -$1 || kill -TERM $1; sleep $2; kill -KILL -$1'
setsid sh -c "sleep $seconds || sleep $((${seconds%.*} + 1)); $stop" "$run/late" $program "$grace" > /dev/null 2>&1 3<&- &
helpers="$helpers $!"
setsid sh -c "read -r line; $stop" "$run/abandoned" $program "$grace" <&3 > /dev/null 2>&1 &
helpers="$helpers $!"

wait $program 2> /dev/null
status=$?
if [ -e "$run/late" ] || [ -e "$run/abandoned" ]; then
  # The launcher may be a child of the program, and still be releasing.
  left=$((grace * 10))
  while [ $((left -= 1)) -gt 0 ] && kill -0 -$program 2> /dev/null; do sleep 0.1; done
fi
kill -KILL -$program 2> /dev/null
[ -z "$live" ] || say ended >&2
[ -e "$run/late" ] && say late
set -- $helpers
helpers=$1
kill -KILL "$2" "-$2" "$3" "-$3" 2> /dev/null
if [ -e "$run/abandoned" ]; then
  rm -rf "$run" "$transit"
  exit
fi
say status $status
say_temperatures after

pack() {
  cd "$run" || return
  for stream in out err; do
    { [ ! -s $stream ] || tail -c "$kept" $stream; } > std$stream || return
  done
  eval "set -- $collect"
  for name; do
    shift
    [ -f "work/$name" ] && set -- "$@" "work/$name"
  done
  tar -chf "$top/$transit/results" stdout stderr "$@"
}
size=$(pack && stat -c %s "$top/$transit/results")
rm -rf "$run" "$sign" "$shared/$sign"
end_helpers
trap - EXIT
if [ -z "$size" ]; then
  rm -rf "$transit"
  fail "Cannot pack the results in $top."
fi
say size "$size"
# Large results wait for a transfer of their own, which can be repeated without repeating the run.
if [ ${#size} -le "$inline_digits" ]; then
  say results
  cat "$transit/results"
  rm -rf "$transit"
fi
