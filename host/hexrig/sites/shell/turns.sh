# The device's lock, without flock, which busybox may lack. Each run puts up a sign named after its process, and has
# its turn if it then sees no other living one. A dead run's sign is ignored, so no lock is ever broken by force.

# Sets $born to the start time of process $1, which tells it from a later process with that number.
birth() {
  read -r born < "/proc/$1/stat" || return
  set -- ${born##*) }
  born=${20}
  [ "$1" != Z ]
} 2> /dev/null

birth $$
sign=hexrig-turn.$$.$born
# Timings suffer from any other run on the computer, whoever starts it. Counts do not.
[ -n "$exclusive" ] && [ -n "$shared" ] || shared=.

end_turn() {
  rmdir "$sign" "$shared/$sign" 2> /dev/null
}

alone() {
  for other in hexrig-turn.*.* "$shared"/hexrig-turn.*.*; do
    holder=${other##*hexrig-turn.}
    [ -d "$other" ] && [ "hexrig-turn.$holder" != "$sign" ] || continue
    birth "${holder%.*}" && [ "$born" = "${holder#*.}" ] && return 1
    rmdir "$other" 2> /dev/null
  done
  return 0
}

take_turn() {
  for digit in 1 2 3 4 5 6 7 8; do
    if alone; then
      mkdir -p "$sign" "$shared/$sign" || fail "Cannot write in $top or $shared."
      alone && return
      end_turn
    fi
    # Two runs that keep meeting drift apart.
    sleep "0.1$((($$ * digit) % 10))" || sleep 1
  done
  return 1
}
