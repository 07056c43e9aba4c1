# Planner size against actor size. Each run is one seed of notebook 07, which holds the ladder, the teams and the controls.
#
# Fixed before any of its runs touched the test split:
# - The primary contrast is below. It gets a plain 95% interval. Every other contrast is secondary, and is corrected.
# - The seeds are 10 to 17, and all are reported. Each has test tasks of its own.
# - Pilots on dev at seed 100 chose the templates, the ladder, each role's rates, and the actor's steps. With the planner's
#   steps the actor had no room to grow.
# - Seeds 0 and 1 are not used. They began on test under a design with a memory manager, and were stopped part of the way,
#   since its teams were slow and near the floor.
#
# Seeds 18 and 19 took the places of 14 and 17, which a check of the absent memory manager's budget stopped before they trained.
notebook: ../07_planner_size_against_actor_size.ipynb
parameters:
  train: true
grid:
  seed: [10, 11, 12, 13, 15, 16, 18, 19]
computed_primary: >-
  Points of success per tenfold size, planner less actor. Each slope is the mean over the four sizes of the other role,
  with the templates fixed.
checks:
  The planner is off the floor at the second rung: {arm: p2, at_least: 0.1}
  The actor is off the floor at the second rung: {arm: a2, at_least: 0.1}
  The planner has room to grow at the third rung: {arm: p3, at_most: 0.8}
  The actor has room to grow at the third rung: {arm: a3, at_most: 0.8}
  The actor can learn its job: {arm: a1_longer, at_least: 0.8}
