"""Suggests causes from patterns in a finding. The patterns are cheap to look for, but they are hints, not proof."""
