# Turns all the result lines into a table per scenario: medians, ranges, and our ratio to each target.

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;

def thousands: if length > 3 then (.[:-3] | thousands) + "," + .[-3:] else . end;

def number: if . < 100 then . * 100 | round / 100 | tostring else round | tostring | thousands end;

def pad($width): . + " " * ([$width - length, 1] | max);

def label_of: { per_second: "per second", p50_ms: "p50 ms", p99_ms: "p99 ms", wal_bytes: "WAL bytes/event" }[.];

def medians($metric):
  group_by(.scenario.contestant) | map({ name: .[0].scenario.contestant, value: map(.[$metric]) | median });

def row($metrics):
  "  " + (.[0].scenario.contestant | pad(18)) + (
    [$metrics[] as $metric | map(.[$metric]) | "\(median | number) (\(min | number) to \(max | number))" | pad(38)]
    | add
  );

def verdict($metric):
  ($metric == "per_second") as $more_is_better
  | medians($metric) as $all
  | ($all[] | select(.name == "eventbus")) as $ours
  | .[0].targets | to_entries[] | . as { key: $against, value: $target }
  | $all | map(select(.name != "eventbus" and (.name == "floor") == ($against == "floor")))
  | (if $more_is_better then max_by(.value) else min_by(.value) end) | values
  | ($ours.value / .value) as $ratio
  | (if $more_is_better then ["at least", $ratio >= $target] else ["at most", $ratio <= $target] end) as [$bound, $met]
  | "  \($metric | label_of): \($ratio | number) x \(.name); target \($bound) \($target): \(if $met then "met" else "MISSED" end)";

def table:
  [("per_second", "p50_ms", "p99_ms", "wal_bytes") as $metric | select(.[0] | has($metric)) | $metric] as $metrics
  | "",
    (.[0].name | pad(20)) + ($metrics | map(label_of | pad(38)) | add),
    (group_by(.scenario.contestant)[] | row($metrics)),
    verdict($metrics[] | select(. != "wal_bytes"));

(map(.name)) as $names
| group_by(.name) | sort_by(.[0].name as $name | $names | index($name))[]
| table | sub(" +$"; "")
