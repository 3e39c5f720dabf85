#!/usr/bin/env bash
# Prints the seconds that eventbus adds to a user's debug build, in a crate outside the workspace.
#
#   benches/build-time.sh
set -euo pipefail
library=$(realpath "$(dirname "$0")/../eventbus")
crate=$(mktemp -d)
trap 'rm -rf "$crate"' EXIT
cd "$crate"
mkdir src
touch src/main.rs
unset CARGO_TARGET_DIR

# manifest DATABASE [with]: a service's usual dependencies, with or without eventbus.
manifest() {
  cat >Cargo.toml <<TOML
[package]
name = "service"
edition = "2024"

[dependencies]
serde = { version = "1", features = ["derive"] }
serde_json = "1"
sqlx = { version = "0.9.1", features = ["runtime-tokio", "$1"] }
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }
${2:+eventbus-outbox = { path = \"$library\", default-features = false, features = [\"$1\"] \}}
TOML
  cargo fetch --quiet
}

# program COUNT [with]: so many events and handlers. Without the macros, `main` uses them itself.
program() {
  local number uses=
  for ((number = 0; number < $1; number++)); do
    cat <<RUST
${2:+#[eventbus::event(name = \"thing-$number.happened.v1\", key = id)]}
#[derive(serde::Serialize, serde::Deserialize)]
struct Event$number { id: i64, text: String }
${2:+#[eventbus::consumer]}
async fn handle_$number(event: &Event$number) { println!("{} {}", event.id, event.text) }
RUST
    uses+="let event = serde_json::from_str(\"\").unwrap(); handle_$number(&event).await;"
    uses+='serde_json::to_string(&event).unwrap();'
  done
  [[ -z ${2:-} ]] || uses='eventbus::run("memory:").await.unwrap();'
  echo "#[tokio::main] async fn main() { $uses }"
} >src/main.rs

timed() {
  local TIMEFORMAT="%1R s: $1"
  time cargo build --quiet
}

for database in sqlite postgres; do
  for with in '' with; do
    manifest $database $with
    program 1 $with
    cargo clean --quiet
    timed "clean build on $database, ${with:-without} eventbus"
  done
done

# In turns, since a machine's speed drifts.
for _ in 1 2 3 4 5; do
  for with in '' with; do
    program 200 $with
    cargo clean --quiet --package service
    timed "200 events and handlers, ${with:-without} the macros"
    echo "const _: u32 = $RANDOM;" >>src/main.rs
    timed "the same after an edit"
  done
done
