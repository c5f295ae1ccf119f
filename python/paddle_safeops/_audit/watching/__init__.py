"""What runs in the audited process. Nothing here lets stock answer a call."""
