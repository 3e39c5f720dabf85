# What the report and the chart share.

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;

def medians($metric):
  group_by(.scenario.contestant) | map({ name: .[0].scenario.contestant, value: map(.[$metric]) | median });

def thousands: if length > 3 then (.[:-3] | thousands) + "," + .[-3:] else . end;

def number: if . < 100 then . * 100 | round / 100 | tostring else round | tostring | thousands end;
