# shellcheck shell=bash
# Sourced after common.sh: a temporary folder whose servers, like the command run by `supervise`,
# end when the script does.

make_scratch() {
  scratch=$(realpath "$(mktemp -d "${TMPDIR:-/tmp}/eventbus.XXXXXX")")
  # Under root, servers run as another user, who must pass through.
  chmod 711 "$scratch"
  supervised=
  trap clean_up EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 143' TERM
}

# Runs a command as if in the foreground. Bash would hold back its traps until a real foreground
# command had ended.
supervise() {
  local status=0
  (
    trap - INT QUIT
    exec "$@"
  ) <&0 &
  supervised=$!
  wait "$supervised" || status=$?
  supervised=
  return "$status"
}

end_tree() {
  local children child
  children=$(cat "/proc/$1"/task/*/children 2>/dev/null) || true
  kill -TERM "$1" 2>/dev/null || true
  kill -CONT "$1" 2>/dev/null || true
  for child in $children; do end_tree "$child"; done
}

clean_up() {
  local file dir
  trap '' HUP INT TERM
  [[ -z $supervised ]] || end_tree "$supervised"
  while IFS= read -r -d '' file; do
    dir=${file%/pid}
    # The data is about to go, so nothing shuts down cleanly. PostgreSQL must still end its children.
    if [[ -f $dir/data/PG_VERSION ]]; then end_server "$dir" QUIT; else end_server "$dir" KILL; fi
  done < <(find "$scratch" -name data -prune -o -name pid -type f -print0)
  rm -rf "$scratch"
}
