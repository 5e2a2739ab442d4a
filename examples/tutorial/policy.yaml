victims:
  # Break a PodDisruptionBudget when nothing else makes room. The default, Strict, never does.
  disruptionBudgets: Prefer
