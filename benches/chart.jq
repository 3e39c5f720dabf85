# Draws the medians of eventbus and the peers as SVG: a panel per scenario, each on its own scale.

include "figures";

def titles: {
  "publish-live-32": "Business transactions a second, 32 writers",
  "drain-fifo": "Backlog in order, events a second",
  "replay": "Replay in order, events a second",
  "fan-out": "8 consumers, deliveries a second",
  "drain-unordered": "Backlog in any order, events a second",
  "transactional-keyed": "A transaction per event, by key, events a second"
};

def bars:
  map(select(.scenario.contestant != "floor")) | medians("per_second") | sort_by(-.value)
  | .[0].value as $most
  | to_entries[] | (14 + .key * 20) as $y | .value
  | (.value / $most * 220 | ceil) as $width
  | "<text x='96' y='\($y + 12)' text-anchor='end'>\(.name)</text>"
    + "<rect x='104' y='\($y)' width='\($width)' height='15' fill='\(if .name == "eventbus" then "#2a4bdb" else "#aab1c0" end)'/>"
    + "<text x='\(110 + $width)' y='\($y + 12)'>\(.value | number)</text>";

. as $runs
| "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 820 500' font-family='sans-serif' font-size='12'>",
  "<rect width='820' height='500' fill='white'/>",
  (titles | to_entries | to_entries[] | .key as $at | .value as { $key, $value }
    | "<g transform='translate(\(16 + $at % 2 * 404) \(26 + ($at / 2 | floor) * 160))'>",
      "<text font-size='14' font-weight='bold'>\($value)</text>",
      ($runs | map(select(.name == $key)) | bars),
      "</g>"),
  "</svg>"
