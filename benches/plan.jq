# Turns scenarios.json into one line per run, in the order of running.
# $scenarios and $contestants are comma-separated patterns, in which * matches anything.

def matches($patterns): test("^(" + ($patterns | gsub(","; "|") | gsub("\\*"; ".*")) + ")$");

def defaults: {
  store: "postgres", url: "", brokers: "", topic: "", writers: 1, consumers: 1, order: "any",
  live: false, relayed: false, transactional: false, batch: "none", nodes: 1, wait_ms: 0
};

# Each round starts with another contestant, so that none always runs on the heels of the same one.
def rotate($by): if length > 0 then ($by % length) as $n | .[$n:] + .[:$n] else . end;

range($rounds) as $round
| .[]
| select(.name | matches($scenarios))
| . as $entry
| .events | to_entries | map(select(.key | matches($contestants))) | rotate($round)[]
| {
    name: $entry.name,
    round: ($round + 1),
    targets: $entry.targets,
    scenario: (defaults + $entry.scenario + { contestant: .key, events: ([.value * $scale | floor, 20] | max) })
  }
