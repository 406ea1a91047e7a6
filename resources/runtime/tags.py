"""The names of Backline's run tags."""

ID_TAG = "backline/id"
KIND_TAG = "backline/kind"
TITLE_TAG = "backline/title"
STATE_TAG = "backline/state"
REASON_TAG = "backline/reason"
# On a command's run: the run that then works on its item.
WORKING_RUN_TAG = "backline/working_run"
# On a sensor's run: what the sensor found.
FOUND_TAG = "backline/found"
# Marks a run that we launched. One without it is a person's, and may reopen an ended item.
DISPATCH_TAG = "backline/dispatch"
# Not the tag of the kind, which a re-executed cancel would inherit, and then wait for a slot.
SLOTS_TAG = "backline/slots"
# A backfill's runs come from no job of ours, and would otherwise all start at once.
BACKFILL_TAG = "dagster/backfill"

_LONGEST_VALUE = 120


def tag_value(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"
