"""The settings and types of other tools that this one lacks, so that errors can say so."""

import re

_STATE = "Put the state in the output and check it with `exact_match` or a `python` evaluator."
_VARIANTS = "Write the reworded or faulty requests as cases, with a `group_id` for each original."
_EPISODES = "Put the episode's figures in the output and read them with `score` or `python`."
_OFF_POLICY = "Nothing here estimates a policy's value from another policy's logs."
_MEDIA = "Only a case's input can hold images. Check an output's files with a `python` evaluator."
_USER = "Use `system.conversation.user`, which calls your system once for each turn."
_GOAL = "A simulated user's own word is no verdict here. Ask a `conversation_judge`."

_ADVICE = {
    name: advice
    for names, advice in {
        "state_matches state_unchanged": _STATE,
        "metamorphic metamorphic_relation fault_recovery": _VARIANTS,
        "episode_return episode_success episode_cost_within": _EPISODES,
        "every_replicate": "With `replicates`, the result names the cases that are flaky.",
        "off_policy_value off_policy_improvement per_step": _OFF_POLICY,
        "sequential_off_policy_value sequential_off_policy_improvement": _OFF_POLICY,
        "media_check image_matches_reference media audio transcriber video_frames": _MEDIA,
        "simulated_user": _USER,
        "minimum_simulated_user_realism": "Nothing here measures a simulated user's realism.",
        "goal_reached turns_to_goal": _GOAL,
        "probability_judge cascade": "Use a `rubric_judge`.",
    }.items()
    for name in names.split()
}


# The nearest name to each of these is a type that does something else, or the opposite.
_INSTEAD = {
    r"(not|no|does_?not)[-_]?(i?contains?|regex|match(es)?)": (
        "To forbid some text, use a `regex` with `pass_if: no_match`."
    ),
    r"(llm|model)([-_]?(as[-_](a[-_])?)?(judge|rubric|graded))?|judge": "Use a `rubric_judge`.",
}


def type_to_use(name: str) -> str | None:
    return next((advice for names, advice in _INSTEAD.items() if re.fullmatch(names, name)), None)


def why_unsupported(name: object) -> str | None:
    advice = _ADVICE.get(str(name))
    return advice and f"`{name}` belongs to PyPI's `oloproof` and is not supported here. {advice}"
