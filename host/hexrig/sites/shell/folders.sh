# Enters this user's private folder, which holds:
#   store/KEY      a pushed file, by content         stamps/KEY  how it looked when it was last known to be right
#   transit/TOKEN  one launch's uploads and results  runs/TOKEN  the folder of the run whose turn it is

fail() {
  say failed "$@"
  say end
  exit
}

for shared in /data/local/tmp /var/tmp /tmp ''; do
  [ -d "$shared" ] && [ -w "$shared" ] && break
done
case $workdir in
  '') workdir=${shared:-$HOME} ;;
  '~' | '~/'*) workdir=$HOME${workdir#?} ;;
  /*) ;;
  *) workdir=$PWD/$workdir ;;
esac
# Starting programs is most of what a launch costs, so the shell's own commands are used where they will do.
while read -r field real user rest && [ "$field" != Uid: ]; do :; done < /proc/$$/status
top=${workdir%/}/hexrig-$user
[ -d "$workdir" ] || (umask 022 && mkdir -p "$workdir")
umask 077
[ -d "$top" ] || mkdir "$top" || [ -d "$top" ] || fail "Cannot create $top."
[ -O "$top" ] && [ ! -L "$top" ] || fail "$top is a link, or belongs to another user."
transit=transit/$token
cd "$top" && { [ -d "$transit" ] || { chmod 700 . && mkdir -p store stamps runs "$transit"; }; } ||
  fail "Cannot write in $top."
say transit "$top/$transit"
