# shellcheck shell=bash
# Sourced by `run`, in this folder: which program plays each contestant, and how it is built.

export CARGO_TARGET_DIR=$PWD/target

# program_of CONTESTANT[+LIBRARY]
program_of() {
  case $1 in
    *+*) echo bench-libraries ;;
    eventbus) echo bench-eventbus ;;
    floor) echo bench-floors ;;
    graphile) echo bench-graphile ;;
    riverqueue) echo bench-riverqueue ;;
    obix | obix-consume) echo bench-obix ;;
    river | watermill-sql | watermill-memory) echo bench-go ;;
    *) die "no program plays $1" ;;
  esac
}

# Puts the program in target/release. Packages are built one at a time, so that none turns on a
# feature in another's dependencies.
build() {
  say "building $1"
  case $1 in
    bench-go)
      need go:golang-go
      (cd peers/go && go vet ./... && go build -o "$CARGO_TARGET_DIR/release/$1" .)
      ;;
    bench-obix)
      local manifest=(--locked --manifest-path peers/obix/Cargo.toml)
      SQLX_OFFLINE=true cargo build --quiet --release "${manifest[@]}"
      OBIX_MIGRATIONS=$(cargo metadata --format-version 1 "${manifest[@]}" |
        jq -r '.packages[] | select(.name == "obix") | .manifest_path | sub("Cargo.toml$"; "migrations")')
      export OBIX_MIGRATIONS
      ;;
    *) cargo build --quiet --release --locked --package "$1" ;;
  esac
}
