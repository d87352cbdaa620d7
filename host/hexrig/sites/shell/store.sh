# The store of pushed files. A key is [SAMPLE-]DIGEST.MIB, and $keys lists this run's.

# A file that still looks as it did when it was stamped needs no hashing. A crash can lose data and keep the looks,
# so the boot is part of the stamp.
read -r boot < /proc/sys/kernel/random/boot_id
looks() {
  (cd store && stat -c "%n %i %s %Y %z $boot" "$@" 2> /dev/null)
}

stamp() {
  # With an old date, even a write within this second shows.
  (cd store && chmod 500 "$@" && touch -t 200001010000 "$@")
  looks "$@" | while read -r key look; do echo "$look" > "stamps/$key"; done
}

# Moves complete uploads into the store. $sizes has the pattern KEY:BYTES for each.
admit() {
  set -- "$transit"/*.[0-9]*
  [ -f "$1" ] || return
  arrived=
  for upload in $(cd "$transit" && stat -c %n:%s -- *.[0-9]*); do
    case " $sizes " in
      *" $upload "*) arrived="$arrived ${upload%:*}" ;;
      *) rm -f "$transit/${upload%:*}" ;;
    esac
  done
  [ -n "$arrived" ] && (cd "$transit" && mv -f $arrived ../../store/) && stamp $arrived
}

# The hash of the hashes of its pieces, as in uploads.py.
digest() {
  at=0
  while [ $at -le "${1#*.}" ]; do
    head -c 8388608 | sha256sum
    at=$((at + 8))
  done < "store/$1" | sha256sum
}

verify() {
  [ -n "$keys" ] || return
  looks $keys | while read -r key look; do
    stamped=
    [ -f "stamps/$key" ] && read -r stamped < "stamps/$key"
    if [ "$look" = "$stamped" ]; then
      echo "$look" > "stamps/$key" # its date orders the eviction
    else
      right=${key%.*}
      case $(digest "$key") in
        "${right#*-}"*) stamp "$key" ;;
        *) rm -f "store/$key" "stamps/$key" ;;
      esac
    fi
  done
}

# Keeps this run's files, and the most recently used others that fit beside them.
evict() {
  total=0 old=
  for key in stamps/*.*; do [ ! -f "$key" ] || total=$((total + ${key#*.})); done
  [ "$total" -gt "$limit" ] || return
  total=0
  for key in $keys; do total=$((total + ${key#*.})); done
  for key in $(ls -t stamps); do
    case " $keys " in *" $key "*) continue ;; esac
    total=$((total + ${key#*.}))
    [ "$total" -le "$limit" ] || old="$old store/$key stamps/$key"
  done
  [ -z "$old" ] || rm -f $old
}

# Removes what killed runs and lost connections left behind.
sweep() {
  set -- runs/*
  [ ! -e "$1" ] || rm -rf runs/*
  set -- transit/*
  [ $# = 1 ] || find transit -mindepth 1 -maxdepth 1 -mmin +60 ! -name "$token" -exec rm -rf {} +
}
