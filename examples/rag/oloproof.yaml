version: 1
project: helpdesk
dataset: cases.jsonl

system:
  name: helpdesk
  rag: {object: "helpdesk:Helpdesk", depth: 10, top_k: 2, index_version: "1"}

evaluators:
  - {type: hit_rate, k: 2}
  - {type: mrr}
  - {type: citation_validity}
  - type: groundedness_judge
    criterion: grounded
    field: text
    provider: openai_compatible
    base_url: "${JUDGE_URL}"
    model: local

budget: {model_calls: 200}
