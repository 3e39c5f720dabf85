#!/usr/bin/env bash
# A throwaway PgBouncer in transaction mode, in front of every database of one cluster.
#
#   pgbouncer.sh version                          install if missing; print its version
#   pgbouncer.sh create DIR URL [NAME=VALUE...]   configure it for the cluster at URL
#   pgbouncer.sh start DIR                        wait until it listens; print its URL
#   pgbouncer.sh stop DIR
#
# Each database gets four server connections. From version 1.21, prepared statements are tracked.
# EVENTBUS_TEST_PGBOUNCER_BIN, the folder that holds `pgbouncer`, chooses the program.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
source "$here/common.sh"
source "$here/packages.sh"

program() {
  if [[ -n ${EVENTBUS_TEST_PGBOUNCER_BIN:-} ]]; then
    realpath -e "$EVENTBUS_TEST_PGBOUNCER_BIN/pgbouncer"
  else
    PATH+=:/usr/sbin
    need pgbouncer
    command -v pgbouncer
  fi
}

version() {
  local pgbouncer
  pgbouncer=$(program)
  "$pgbouncer" --version | sed -n '1s/^PgBouncer //p'
}

percent_decode() { printf %b "${1//%/\\x}"; }

create() {
  local pattern='^postgres(ql)?://([^:@/]+)(:([^@]*))?@([^:/?]+)(:([0-9]+))?(/[^?]*)?'
  [[ ${1:-} =~ $pattern ]] || die "the cluster's URL must be postgres://USER[:PASSWORD]@HOST[:PORT][/DATABASE]"
  local user=${BASH_REMATCH[2]} password=${BASH_REMATCH[4]} host=${BASH_REMATCH[5]}
  local port=${BASH_REMATCH[7]:-5432} database=${BASH_REMATCH[8]} settings=("${@:2}") found
  found=$(version)
  if printf '%s\n' 1.21 "$found" | sort -C -V; then
    settings=(max_prepared_statements=200 "${settings[@]}")
  fi

  mkdir -p "$dir"
  reserve_port "$dir" >"$dir/port"
  umask 077
  echo "postgres://$user${password:+:$password}@127.0.0.1:$(<"$dir/port")$database" >"$dir/url"
  password=$(percent_decode "$password")
  printf '"%s" "%s"\n' "$(percent_decode "$user")" "${password//\"/\"\"}" >"$dir/users"
  cat >"$dir/pgbouncer.ini" <<INI
[databases]
* = host=$host port=$port

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $(<"$dir/port")
unix_socket_dir =
; Whoever knows the cluster's password must give it here too.
auth_type = $([[ -n $password ]] && echo scram-sha-256 || echo trust)
auth_file = $dir/users
pool_mode = transaction
default_pool_size = 4
max_client_conn = 400
; sqlx sends this when it connects, and PgBouncer refuses parameters that it does not know.
ignore_startup_parameters = extra_float_digits
INI
  printf '%s\n' "${settings[@]}" >>"$dir/pgbouncer.ini"
  hand_over "$dir"
}

ready() { grep -qs 'process up' "$dir/log"; }

start() {
  local pgbouncer
  pgbouncer=$(program)
  server_pid "$dir" >/dev/null ||
    start_server "$dir" ready "${unprivileged[@]}" "$pgbouncer" "$dir/pgbouncer.ini"
  cat "$dir/url"
}

(($# >= 2)) || [[ ${1:-} == version ]] || die_with_usage
dir=$(realpath -m "${2:-.}")
case $1 in
  version) version ;;
  create) create "${@:3}" ;;
  start) start ;;
  # From 1.23, TERM waits for clients to leave. There is no state to lose.
  stop) end_server "$dir" KILL ;;
  *) die_with_usage ;;
esac
