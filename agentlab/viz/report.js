// Picks one of the episodes that the page already holds, and marks one of its turns.
const picker = document.getElementById("task");
const tasks = [...document.querySelectorAll(".task")];
let arm = null;
let rows = [];
let turn = 0;

function step(to) {
  turn = Math.max(Math.min(1, rows.length), Math.min(to, rows.length));
  rows.forEach((row, index) => {
    row.className = index + 1 === turn ? "now" : index + 1 > turn ? "later" : "";
    row.querySelector(".acted-on")?.toggleAttribute("open", index + 1 === turn);
  });
  // Back returns to this very turn. A browser would restore only the picker, and tell nobody.
  history.replaceState({ task: picker.selectedIndex, arm, turn }, "");
  document.getElementById("turn").textContent = `Turn ${turn} of ${rows.length}`;
  document.getElementById("previous").disabled = turn <= 1;
  document.getElementById("next").disabled = turn === rows.length;
}

function show(chosen, buttons) {
  arm = chosen.dataset.arm;
  for (const [episode, button] of buttons) {
    episode.hidden = episode !== chosen;
    button.setAttribute("aria-pressed", episode === chosen);
  }
  rows = [...chosen.querySelectorAll(".turns tbody tr")];
  step(1);
}

function pick() {
  tasks.forEach((task, index) => (task.hidden = index !== picker.selectedIndex));
  const episodes = [...tasks[picker.selectedIndex].children];
  const buttons = new Map();
  for (const episode of episodes) {
    const button = document.createElement("button");
    button.textContent = `${episode.dataset.arm}: ${episode.dataset.outcome}`;
    button.onclick = () => show(episode, buttons);
    buttons.set(episode, button);
  }
  document.getElementById("arms").replaceChildren(...buttons.values());
  show(episodes.find((episode) => episode.dataset.arm === arm) ?? episodes.at(-1), buttons);
}

// On a narrow screen a turn's cells stand one below the other, each after the name of its column.
for (const cell of document.querySelectorAll(".turns td")) {
  cell.dataset.column = cell.closest("table").tHead.rows[0].cells[cell.cellIndex].textContent;
}

if (picker) {
  picker.onchange = pick;
  document.getElementById("previous").onclick = () => step(turn - 1);
  document.getElementById("next").onclick = () => step(turn + 1);
  document.getElementById("controls").hidden = false;
  const left = history.state;
  if (left?.task < tasks.length) [picker.selectedIndex, arm] = [left.task, left.arm];
  pick();
  step(left?.turn ?? 1);
}
