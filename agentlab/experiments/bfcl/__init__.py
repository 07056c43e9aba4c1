"""The single-turn categories of the Berkeley Function Calling Leaderboard, as a yardstick for any policy."""
