"""From a stack to locks; reading, freshness and export."""
