#!/usr/bin/env bash
# A throwaway Kafka broker: one KRaft node on free loopback ports, which creates no topic by itself.
#
#   kafka.sh create DIR [NAME=VALUE...]   format its storage, with these extra broker settings
#   kafka.sh start DIR                    wait until it serves; print its HOST:PORT
#   kafka.sh stop DIR                     shut down cleanly
#   kafka.sh crash DIR                    kill -9
#   kafka.sh freeze DIR, thaw DIR         stop its process, and let it go on
#   kafka.sh address DIR                  print HOST:PORT, which stays the same across restarts
#
# In a setting, @ADDRESS@ and @CONTROLLER@ stand for its two HOST:PORTs.
# EVENTBUS_TEST_KAFKA_CLASSPATH chooses the jars, and KAFKA_CLUSTER_ID the cluster that it belongs to.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
source "$here/common.sh"

address() { echo "127.0.0.1:$(<"$dir/port")"; }

# A test's broker is short-lived, so these options trade peak speed for a quick start.
java_command() {
  local classpath=${EVENTBUS_TEST_KAFKA_CLASSPATH:-}
  [[ -n $classpath ]] || classpath=$("$here/kafka-jars.sh")
  java=(java -Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData
    -Dlog4j2.level=INFO -cp "$classpath")
}

create() {
  local controller
  [[ ! -e $dir/data ]] || die "$dir already holds a broker"
  java_command
  mkdir -p "$dir"
  reserve_port "$dir" >"$dir/port"
  controller=127.0.0.1:$(reserve_port "$dir")
  cat >"$dir/server.properties" <<PROPERTIES
node.id=1
process.roles=broker,controller
log.dirs=$dir/data
listeners=PLAINTEXT://$(address),CONTROLLER://$controller
advertised.listeners=PLAINTEXT://$(address)
controller.listener.names=CONTROLLER
controller.quorum.voters=1@$controller
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.dedupe.buffer.size=8388608
# A killed broker cannot register again until its old session has expired.
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
PROPERTIES
  printf '%s\n' "$@" | sed "s/@ADDRESS@/$(address)/g; s/@CONTROLLER@/$controller/g" >>"$dir/server.properties"
  "${java[@]}" kafka.tools.StorageTool format --config "$dir/server.properties" \
    --cluster-id "${KAFKA_CLUSTER_ID:-$(new_cluster_id)}" >"$dir/log" 2>&1 ||
    die_with_log "$dir/log" "could not format the storage"
}

ready() { grep -qs 'Kafka Server started' "$dir/log"; }

start() {
  if ! server_pid "$dir" >/dev/null; then
    java_command
    start_server "$dir" ready "${java[@]}" kafka.Kafka "$dir/server.properties"
  fi
  address
}

(($# >= 2)) || die_with_usage
dir=$(realpath -m "$2")
case $1 in
  create) create "${@:3}" ;;
  start) start ;;
  stop) end_server "$dir" TERM ;;
  crash) end_server "$dir" KILL ;;
  freeze) kill -STOP "$(server_pid "$dir")" ;;
  thaw) kill -CONT "$(server_pid "$dir")" ;;
  address) address ;;
  *) die_with_usage ;;
esac
