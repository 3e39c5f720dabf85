# Turns all the result lines into a table per scenario: medians, ranges, and our ratio to each target.

include "figures";

def pad($width): . + " " * ([$width - length, 1] | max);

def labels: {
  per_second: "per second", p50_ms: "p50 ms", p99_ms: "p99 ms", rate_kept: "rate kept",
  statements_per_second: "statements per second", wal_bytes: "WAL bytes/event", peak_mb: "peak MB"
};

def row($metrics):
  "  " + (.[0].scenario.contestant | pad(18)) + (
    [$metrics[] as $metric | map(.[$metric]) | "\(median | number) (\(min | number) to \(max | number))" | pad(38)]
    | add
  );

# A target is set against the floor, the best peer, ourselves in another scenario, or nothing.
def verdict($everything):
  . as $runs
  | .[0].targets[] | . as { $against, $at_least, $at_most } | (.metric // "per_second") as $metric
  | ($runs | medians($metric)) as $all
  | ($all[] | select(.name == "eventbus").value) as $ours
  | if $against == null then { value: 1 }
    elif $against == "floor" then $all[] | select(.name == "floor")
    elif $against == "peers" then
      $all | map(select(.name != "eventbus" and .name != "floor"))
      | if $at_least then max_by(.value) else min_by(.value) end | values
    else
      $everything | map(select(.name == $against)) | medians($metric)[]
      | select(.name == "eventbus") | .name = $against
    end
  | ($ours / .value) as $figure
  | (if $at_least then ["at least \($at_least)", $figure >= $at_least] else ["at most \($at_most)", $figure <= $at_most] end)
    as [$target, $met]
  | "  \(labels[$metric]): \($figure | number)\(if .name then " x \(.name)" else "" end); "
    + "target \($target): \(if $met then "met" else "MISSED" end)";

def table($everything):
  [(labels | keys_unsorted[]) as $metric | select(.[0] | has($metric)) | $metric] as $metrics
  | "",
    (.[0].name | pad(20)) + ($metrics | map(labels[.] | pad(38)) | add),
    (group_by(.scenario.contestant)[] | row($metrics)),
    verdict($everything);

. as $everything
| map(.name) as $names
| group_by(.name) | sort_by(.[0].name as $name | $names | index($name))[]
| table($everything) | sub(" +$"; "")
