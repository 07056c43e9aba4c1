// The playground's mouse and keyboard. The kernel is sent {spot} for a tap, {keys} for typing and {enter}.
//
// JupyterLab takes a key for a shortcut unless a text input has the focus, and a busy kernel answers a tap long after
// the next key is down. So the page itself moves the focus, at the click, to an input that hides behind the picture.

const PAUSE = 200; // milliseconds without a key, after which the keys so far are sent

function render({ model, el, signal }) {
  const [picture, input, spots] = ["img", "input", "div"].map((name) => el.appendChild(document.createElement(name)));
  el.classList.add("al-glass");
  picture.alt = "The phone's screen";
  input.ariaLabel = "Type on the phone";
  input.autocomplete = input.autocapitalize = "off";

  let keys = "";
  let timer;
  function flush() {
    if (keys) model.send({ keys });
    keys = "";
  }
  function hold(more) {
    keys += more;
    clearTimeout(timer);
    timer = setTimeout(flush, PAUSE);
  }
  function take(event) {
    if (event.isComposing) return;
    hold(input.value);
    input.value = "";
  }
  input.addEventListener("input", take);
  input.addEventListener("compositionend", take);
  input.addEventListener("keydown", (event) => {
    if (event.key === "Backspace" && !event.isComposing) hold("\b");
    if (isEnter(event)) {
      flush();
      model.send({ enter: true });
    }
  });

  function draw() {
    URL.revokeObjectURL(picture.src);
    picture.src = URL.createObjectURL(new Blob([model.get("picture")], { type: "image/png" }));
    spots.replaceChildren(...model.get("spots").map((spot) => spotButton(spot, () => model.send({ spot }))));
  }
  model.on("change:picture change:spots", draw);
  draw();

  function inPlayground(type, listener) {
    const within = (event) => el.closest(".al-playground")?.contains(event.target) && listener(event, event.target);
    document.addEventListener(type, within, { capture: true, signal });
  }
  inPlayground("click", (event, target) => {
    flush();
    const byMouse = event.detail > 0;
    if (el.contains(target) || (byMouse && target.closest("button"))) input.focus({ preventScroll: true });
    if (event.detail > 1 && target.closest(".al-once")) event.stopPropagation();
  });
  // The spots never take the focus, since each new screen removes them and it would fall to the notebook.
  el.addEventListener("mousedown", (event) => {
    event.preventDefault();
    input.focus({ preventScroll: true });
  });
  inPlayground("keydown", (event, target) => {
    const submit = target.closest(".al-fields")?.querySelector(".al-submit");
    if (!submit || !isEnter(event) || event.repeat || target.matches("button")) return;
    target.dispatchEvent(new Event("change", { bubbles: true })); // the value must reach the kernel before the press
    submit.click();
  });
}

function spotButton({ name, box: [left, top, right, bottom], repeats }, touch) {
  const button = document.createElement("button");
  button.ariaLabel = name;
  button.className = repeats ? "" : "al-once";
  button.style.cssText = `left:${left}px;top:${top}px;width:${right - left}px;height:${bottom - top}px`;
  button.addEventListener("click", touch);
  return button;
}

function isEnter(event) {
  return event.key === "Enter" && !(event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing);
}

export default { render };
