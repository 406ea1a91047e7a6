"""The work graph of one stage: a manifest that fans out, merges and is verified."""
