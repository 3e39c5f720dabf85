#!/usr/bin/env bash
# Prints the class path of Apache Kafka's broker and tools. The first run fetches them with Maven into
# the user's cache folder. Installs Java and Maven if they are missing.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
source "$here/common.sh"
source "$here/packages.sh"

version=4.4.0
cache=${XDG_CACHE_HOME:-$HOME/.cache}/eventbus
jars=$cache/kafka-$version

java_is_recent() {
  [[ $(java -version 2>&1) =~ version\ \"([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}

fetch() {
  need mvn:maven
  say "fetching Kafka $version"
  mkdir -p "$cache"
  work=$(mktemp -d "$cache/fetch.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>eventbus</groupId><artifactId>kafka-jars</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>$version</version></dependency>
    <!-- Without a binding, the broker logs nothing. Its version is that of Kafka's log4j-core. -->
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId><version>2.25.5</version></dependency>
  </dependencies>
</project>
POM
  mvn --batch-mode --quiet --file "$work/pom.xml" -DoutputDirectory="$work/jars" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies </dev/null >&2
  # The folder appears whole or not at all, even if another run is fetching too.
  mv -T "$work/jars" "$jars" 2>/dev/null || [[ -d $jars ]]
}

need java:default-jre-headless
java_is_recent || die "Kafka needs Java 17 or later first on PATH. On Debian: sudo apt-get install default-jre-headless"
[[ -d $jars ]] || fetch
echo "$jars/*"
