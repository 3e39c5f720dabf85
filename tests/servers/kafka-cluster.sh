#!/usr/bin/env bash
# A throwaway Kafka cluster on loopback: brokers 1 to 3, and their controller, node 0.
#
#   kafka-cluster.sh create DIR [NAME=VALUE...]   format the nodes, with these extra broker settings
#   kafka-cluster.sh start DIR                    wait until all serve; print the brokers' addresses
#   kafka-cluster.sh stop DIR                     end them all
#   kafka-cluster.sh node DIR NUMBER VERB         run a command of kafka.sh on one node
set -euo pipefail
here=$(dirname "$(realpath "$0")")
source "$here/common.sh"

node() { "$here/kafka.sh" "$2" "$dir/$1" "${@:3}"; }

# on_brokers FUNCTION
on_brokers() {
  local number pid pids=()
  for number in 1 2 3; do
    "$@" "$number" >/dev/null &
    pids+=($!)
  done
  for pid in "${pids[@]}"; do wait "$pid"; done
}

create_broker() {
  node "$1" create "node.id=$1" process.roles=broker listeners=PLAINTEXT://@ADDRESS@ \
    "controller.quorum.voters=0@$(node 0 address)" default.replication.factor=3 \
    offsets.topic.replication.factor=3 replica.lag.time.max.ms=5000 "${settings[@]}"
}

start_broker() { node "$1" start; }

(($# >= 2)) || die_with_usage
dir=$(realpath -m "$2")
case $1 in
  create)
    settings=("${@:3}")
    KAFKA_CLUSTER_ID=$(new_cluster_id)
    export KAFKA_CLUSTER_ID
    node 0 create node.id=0 process.roles=controller {,advertised.}listeners=CONTROLLER://@ADDRESS@ \
      controller.quorum.voters=0@@ADDRESS@ default.replication.factor=3
    on_brokers create_broker
    ;;
  start)
    node 0 start >/dev/null
    on_brokers start_broker
    echo "$(node 1 address),$(node 2 address),$(node 3 address)"
    ;;
  stop) for number in 0 1 2 3; do node "$number" crash; done ;;
  node) node "${@:3}" ;;
  *) die_with_usage ;;
esac
