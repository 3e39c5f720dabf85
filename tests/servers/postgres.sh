#!/usr/bin/env bash
# A throwaway PostgreSQL cluster on a free loopback port, with fsync and synchronous commit on.
#
#   postgres.sh bin                          install if missing; print the folder of the programs
#   postgres.sh create DIR [NAME=VALUE...]   make a cluster with these extra settings
#   postgres.sh start DIR                    wait until it accepts connections; print its URL
#   postgres.sh stop DIR                     shut down cleanly, dropping clients
#   postgres.sh crash DIR                    end at once; the next start recovers from the WAL
#   postgres.sh set-epoch DIR EPOCH          on a stopped cluster, put transaction IDs in this epoch
#   postgres.sh url DIR [ROLE]               print the URL, which stays the same across restarts
#
# The default role, `eventbus`, may create databases and schemas. It is no superuser, because the library
# must not need one; the role `postgres` is. EVENTBUS_TEST_POSTGRES_BIN chooses the programs.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
source "$here/common.sh"
source "$here/packages.sh"

find_programs() {
  local initdb
  initdb=$(command -v initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' | sort -V | tail -n 1) || return 1
  dirname "$(realpath "$initdb")"
}

programs() {
  if [[ -n ${EVENTBUS_TEST_POSTGRES_BIN:-} ]]; then
    [[ -x $EVENTBUS_TEST_POSTGRES_BIN/initdb ]] || die "no initdb in $EVENTBUS_TEST_POSTGRES_BIN"
    realpath "$EVENTBUS_TEST_POSTGRES_BIN"
  elif ! find_programs; then
    install_packages postgresql
    find_programs
  fi
}

create() {
  local bin
  bin=$(programs)
  [[ ! -e $dir/data ]] || die "$dir already holds a cluster"
  mkdir -p "$dir"
  ln -sfn "$bin" "$dir/bin"
  hand_over "$dir"
  cd "$dir"
  "${unprivileged[@]}" "$bin/initdb" --pgdata=data --username=postgres --auth=trust \
    --encoding=UTF8 --locale=C --no-sync >log 2>&1 || die_with_log log "initdb failed"
  # Without pg_signal_backend, DROP DATABASE ... WITH (FORCE) fails when it meets autovacuum.
  "${unprivileged[@]}" "$bin/postgres" --single -F -D data -c exit_on_error=on postgres >log 2>&1 \
    <<<'CREATE ROLE eventbus LOGIN CREATEDB IN ROLE pg_signal_backend; GRANT CREATE ON DATABASE postgres TO eventbus' ||
    die_with_log log "could not create the role"
  reserve_port "$dir" >port
  printf '%s\n' "port=$(<port)" "listen_addresses='127.0.0.1'" "unix_socket_directories=''" \
    max_connections=400 "$@" >>data/postgresql.conf
}

url() { echo "postgres://${1:-eventbus}@127.0.0.1:$(<"$dir/port")/postgres"; }

ready() { grep -qs 'ready to accept connections' "$dir/log"; }

start() {
  cd "$dir"
  server_pid "$dir" >/dev/null ||
    start_server "$dir" ready "${unprivileged[@]}" "$dir/bin/postgres" -D "$dir/data"
  url eventbus
}

(($# >= 2)) || [[ ${1:-} == bin ]] || die_with_usage
dir=$(realpath -m "${2:-.}")
case $1 in
  bin) programs ;;
  create) create "${@:3}" ;;
  start) start ;;
  stop) end_server "$dir" INT ;;
  crash) end_server "$dir" QUIT ;;
  set-epoch) cd "$dir" && "${unprivileged[@]}" bin/pg_resetwal --epoch="${3:?which epoch?}" data >/dev/null ;;
  url) url "${3:-}" ;;
  *) die_with_usage ;;
esac
