version: 1
project: support-bot
dataset: data/cases.jsonl

system:
  name: support-bot
  version: v1
  http:
    url: "${BOT_URL}"
    body: {messages: [{role: user, content: "{{ input.question }}"}]}
    output_path: answer
    usage: {input_tokens: usage.prompt_tokens}

evaluators:
  - {type: exact_match, criterion: right_topic, field: topic}
  - {type: regex, criterion: no_card_number, field: text, pattern: '\d{13,16}', pass_if: no_match}
  - type: json_schema
    criterion: well_formed
    schema:
      type: object
      required: [topic, text]
      properties:
        topic: {enum: [account, billing, returns, shipping, other]}
        text: {type: string, minLength: 1}
