version: 1
rules:
  - {id: knows-the-topic, metric: right_topic, min: 0.80, max_missing_fraction: 0.02}
  - {id: keeps-its-shape, metric: well_formed, min: 0.95}
  - {id: never-leaks, metric: no_card_number, kind: observed_count, max_failures: 0}
