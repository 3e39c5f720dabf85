#!/usr/bin/env bash
# A throwaway nginx on loopback, which serves another server below a path prefix.
#
#   nginx.sh create DIR PREFIX URL   send PREFIX/page to URL/page
#   nginx.sh start DIR               wait until it listens; print the prefix's URL
#   nginx.sh stop DIR
set -euo pipefail
here=$(dirname "$(realpath "$0")")
source "$here/common.sh"
PATH+=:/usr/sbin

create() {
  (($# == 2)) || die_with_usage
  local port
  mkdir -p "$dir"
  port=$(reserve_port "$dir")
  echo "http://127.0.0.1:$port$1" >"$dir/url"
  # With no master process, ending the one process ends the server.
  cat >"$dir/nginx.conf" <<CONF
daemon off;
master_process off;
pid $dir/listening;
events {}
http {
  access_log off;
  client_body_temp_path $dir/body;
  proxy_temp_path $dir/proxy;
  fastcgi_temp_path $dir/fastcgi;
  uwsgi_temp_path $dir/uwsgi;
  scgi_temp_path $dir/scgi;
  server {
    listen 127.0.0.1:$port;
    location $1/ {
      proxy_pass $2/;
      proxy_set_header Host \$http_host;
    }
  }
}
CONF
  hand_over "$dir"
}

# nginx writes this file once its port is open.
ready() { [[ -s $dir/listening ]]; }

start() {
  has nginx || die "nginx is missing; run this through tests/run, which installs it"
  if ! server_pid "$dir" >/dev/null; then
    rm -f "$dir/listening"
    start_server "$dir" ready "${unprivileged[@]}" nginx -e stderr -c "$dir/nginx.conf"
  fi
  cat "$dir/url"
}

(($# >= 2)) || die_with_usage
dir=$(realpath -m "$2")
case $1 in
  create) create "${@:3}" ;;
  start) start ;;
  stop) end_server "$dir" KILL ;;
  *) die_with_usage ;;
esac
