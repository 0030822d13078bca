"""The verbs that look after a store: info, log, tag, copy, verify and gc."""
