# shellcheck shell=bash
# Sourced by the scripts that run servers: messages, ports, processes and the unprivileged user.

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# Prints the comment at the top of the running script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

die_with_usage() {
  usage >&2
  exit 2
}

# die_with_log LOG MESSAGE
die_with_log() {
  tail -n 30 "$1" >&2
  die "$2"
}

has() { command -v "$1" >/dev/null; }

# reserve_port DIR
# Prints a port that stays free while the server in DIR is yet to start or down for a restart. It is
# below the range that the kernel gives to outgoing connections, and a marker beside DIR keeps it
# from the other servers there.
reserve_port() {
  local port markers=${1%/*}/reserved-ports
  mkdir -p "$markers"
  while :; do
    port=$((12000 + RANDOM % 20000))
    grep -qs "^ *[0-9]*: [0-9A-F]*:$(printf %04X "$port") " /proc/net/tcp /proc/net/tcp6 && continue
    mkdir "$markers/$port" 2>/dev/null && break
    [[ -d $markers/$port ]] || die "cannot write to $markers"
  done
  echo "$port"
}

# wait_until SECONDS COMMAND...
wait_until() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.05
  done
}

# Prints the ID in DIR/pid if that process still has DIR on its command line. The system reuses IDs,
# and a stale file must never lead to a signal to a stranger.
server_pid() {
  local pid
  pid=$(cat "$1/pid" 2>/dev/null) && grep -qsaF "$1/" "/proc/$pid/cmdline" && echo "$pid"
}

# A dying process loses its command line before its last thread closes its sockets and file locks.
exited() { ! grep -qsE '^State:[[:space:]]+[^ZX[:space:]]' "/proc/$1"/task/*/status; }

# start_server DIR READY COMMAND...
# Returns once the function READY succeeds. The server gets a session and a log of its own, so that it
# neither sees the terminal's Ctrl-C nor holds open a pipe that the caller is reading.
start_server() {
  local dir=$1 ready=$2 pid deadline=$((SECONDS + 180))
  shift 2
  [[ ! -f $dir/log ]] || mv "$dir/log" "$dir/log.previous"
  setsid "$@" </dev/null >"$dir/log" 2>&1 &
  pid=$!
  echo "$pid" >"$dir/pid"
  until "$ready"; do
    if exited "$pid" || ((SECONDS >= deadline)); then
      end_server "$dir" KILL
      die_with_log "$dir/log" "the server did not start"
    fi
    sleep 0.02
  done
}

# end_server DIR SIGNAL
# Returns once the server is gone. Does nothing if it is not running.
end_server() {
  local pid
  pid=$(server_pid "$1") || return 0
  kill "-$2" "$pid" 2>/dev/null || true
  # A test may have left it paused.
  kill -CONT "$pid" 2>/dev/null || true
  if ! wait_until 60 exited "$pid"; then
    kill -KILL "$pid"
    wait_until 10 exited "$pid" || die "process $pid does not end"
  fi
  rm -f "$1/pid"
}

# PostgreSQL and PgBouncer refuse to run as root. This goes in front of their commands.
unprivileged=(env)
if ((EUID == 0)); then
  unprivileged=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

# Gives DIR to the user that `unprivileged` runs commands as.
hand_over() {
  ((EUID != 0)) || chown -R nobody "$1"
  "${unprivileged[@]}" test -w "$1" || die "user nobody cannot reach $1: use a folder under /tmp"
}

# A Kafka cluster's ID is 16 bytes in unpadded base64, and hexadecimal digits are valid there.
new_cluster_id() { echo "$(od -An -N11 -tx1 /dev/urandom | tr -d ' ' | cut -c1-21)A"; }
