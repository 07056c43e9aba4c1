"""The judged episodes of an evaluation, saved as they end, so that an interrupted one goes on where it stopped."""

from pathlib import Path

from agentlab.episode import Episode
from agentlab.harness import Memory
from agentlab.storage import read_episodes, write_episodes


class Journal:
    """A folder with a file for each episode, under its place in the evaluation. Without a folder, nothing is saved.

    Each file appears whole or not at all. The folder stands for one set of inputs, and has one writer at a time.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        files = folder.glob("[0-9]*.jsonl") if folder else ()
        self.episodes = {int(file.stem): episode for file in files for episode in read_episodes(file)}

    def add(self, place: int, episode: Episode, memory: Memory | None) -> None:
        """An environment error is left out, to be played again. `memory` is the copy as this episode left it.

        With a memory each episode depends on those before it, so all that follow an error are left out too.
        """
        if self._folder is None or episode.success is None or (memory and place != len(self.episodes)):
            return
        if memory:
            memory.copy(self._folder / f"{place}.db").close()
        write_episodes(self._folder / f"{place}.jsonl", [episode])
        (self._folder / f"{place - 1}.db").unlink(missing_ok=True)
        self.episodes[place] = episode

    def memory(self, original: Memory) -> Memory:
        """A working copy of the memory, as the saved episodes left it."""
        if self._folder is None or not self.episodes:
            return original.copy()
        with original.reopened(self._folder / f"{max(self.episodes)}.db") as saved:
            return saved.copy()
