// Runs in every page before its own scripts. It describes what is in view as a tree for `read_screen`.
// The browser's accessibility tree would lose whatever is only a `div` with a listener, so this reads the DOM.
(() => {
  const MAX_NODES = 1000, MAX_TEXT = 2000, MAX_OPTIONS = 50, CELLS = 5;
  const ROLES = /^(button|link|tab|menuitem\w*|option|checkbox|radio|switch|slider|treeitem|combobox)$/;
  const PRESSED = /^(button|submit|reset|image|file|color)$/, SEGMENTED = /^(date|time|month|week|datetime-local)$/;
  const HEARD = new Set(["click", "mousedown", "mouseup", "pointerdown", "dblclick"]);
  const listening = new WeakSet(), listen = EventTarget.prototype.addEventListener;
  EventTarget.prototype.addEventListener = function (type) {
    if (this && HEARD.has(type)) listening.add(this);
    return listen.apply(this, arguments);
  };

  const tidy = text => (text || "").slice(0, 5 * MAX_TEXT).replace(/\s+/g, " ").trim().slice(0, MAX_TEXT).toWellFormed();
  const style = element => element.ownerDocument.defaultView.getComputedStyle(element);
  const inside = node => node.shadowRoot ? node.shadowRoot.childNodes
    : node.assignedNodes?.().length ? node.assignedNodes() : node.childNodes;

  function roleOf(element, look) {
    const tag = element.localName, role = element.getAttribute("role") || "";
    if (tag === "input") return PRESSED.test(element.type) ? "button"
      : /^(checkbox|radio)$/.test(element.type) ? element.type : element.type === "range" ? "slider" : "field";
    if (tag === "textarea" || (element.isContentEditable && !element.parentElement?.isContentEditable)) return "field";
    if (tag === "select" || tag === "button") return tag;
    if (ROLES.test(role)) return role;
    if ((tag === "a" && element.hasAttribute("href")) || tag === "summary") return "link";
    if (tag === "body" || tag === "html" || element.control) return "";
    const points = look.cursor === "pointer" && !(element.parentElement && style(element.parentElement).cursor === "pointer");
    const hears = each => each && (listening.has(each) || each.onclick || each.onmousedown);
    if (tag === "ul" || tag === "ol") return "";  // a list listens for its items
    return points || hears(element) || (tag === "li" && hears(element.parentElement)) ? "control" : "";
  }

  function ownText(element) {
    return [...element.childNodes].map(n => n.nodeType === 3 ? n.data : n.labels || n.nodeType !== 1 ? "" : ownText(n)).join("");
  }

  function nameOf(element) {
    const named = (element.getAttribute("aria-labelledby") || "").split(" ").map(id => element.getRootNode().getElementById(id));
    const given = element.getAttribute("aria-label") || [...named.filter(Boolean), ...element.labels || []].map(ownText).join(" ");
    return tidy(given || element.getAttribute("placeholder") || element.getAttribute("alt") || element.getAttribute("title"));
  }

  // Of the first of these rectangles that is in view, in the top page's pixels. Where something covers its middle, they are
  // those of a part that is free, so that a click lands on it.
  function visible(rectangles, element, frame) {
    for (const r of rectangles) {
      const left = Math.max(r.left, frame.clip[0]), top = Math.max(r.top, frame.clip[1]);
      const right = Math.min(r.right, frame.clip[2]), bottom = Math.min(r.bottom, frame.clip[3]);
      if (right - left < 1 || bottom - top < 1) continue;
      const width = (right - left) / CELLS, height = (bottom - top) / CELLS, parts = [[left, top, right, bottom]];
      for (let i = 0; i < CELLS * CELLS; i++) {
        const x = left + width * (i % CELLS), y = top + height * Math.floor(i / CELLS);
        if (width >= 2 && height >= 2) parts.push([x, y, x + width, y + height]);
      }
      const free = parts.find(([l, t, r, b]) => {
        const hit = element.getRootNode().elementFromPoint((l + r) / 2, (t + b) / 2);
        return element.ownerSVGElement
          || hit && (element.contains(hit) || hit.contains(element) || hit.closest("label")?.control === element);
      });
      if (free) return free.map((edge, i) => Math.round(edge + (i % 2 ? frame.y : frame.x)));
    }
    return null;
  }

  // Whether all that is in it is one run of text, which is then one label.
  function isRun(element) {
    return !element.shadowRoot && element.localName !== "slot" && [...element.children].every(child => {
      const look = style(child);
      return look.display === "inline" && look.visibility === "visible" && !roleOf(child, look)
        && !/^(img|svg|iframe|label)$/.test(child.localName) && isRun(child);
    });
  }

  function label(text, range, element, frame) {
    const bounds = (text = tidy(text)) && visible(range.getClientRects(), element, frame);
    return bounds ? [{kind: "text", bounds, text}] : [];
  }

  function contents(element, frame, count) {
    const range = element.ownerDocument.createRange();
    const quiet = style(element).visibility !== "visible" || element.control?.checkVisibility();  // it names its control
    if (!quiet && element.children.length && isRun(element)) {
      range.selectNodeContents(element);
      return label(element.innerText ?? element.textContent, range, element, frame);
    }
    return [...inside(element)].flatMap(child => {
      if (child.nodeType === 1) return describe(child, frame, count);
      if (child.nodeType !== 3 || quiet || count.nodes >= MAX_NODES) return [];
      range.selectNodeContents(child);
      const found = label(child.data, range, element, frame);
      count.nodes += found.length;
      return found;
    });
  }

  function describe(element, frame, count) {
    const look = style(element), tag = element.localName;
    if (look.display === "none" || look.opacity === "0" || count.nodes >= MAX_NODES || element.matches(count.skip)) return [];
    const box = element.getBoundingClientRect(), role = roleOf(element, look);
    const scrolls = tag !== "body" && /auto|scroll/.test(look.overflowY) && element.scrollHeight > element.clientHeight + 1;
    const named = role || scrolls || tag === "img" || tag === "iframe";
    const bounds = named && look.visibility === "visible" && visible(element.getClientRects(), element, frame);
    const within = ([l, t, r, b]) => [Math.max(l, box.left), Math.max(t, box.top), Math.min(r, box.right), Math.min(b, box.bottom)];
    if (tag === "iframe") {
      const x = box.left + element.clientLeft, y = box.top + element.clientTop, page = bounds && element.contentDocument?.body;
      const clip = within(frame.clip).map((edge, i) => edge - (i % 2 ? y : x));
      return page ? describe(page, {x: frame.x + x, y: frame.y + y, clip}, count) : [];
    }
    const inner = tag !== "body" && look.overflowY !== "visible" ? {...frame, clip: within(frame.clip)} : frame;
    const whole = role === "field" || tag === "select" || tag === "input";
    let children = whole ? [] : contents(element, inner, count);
    const wraps = role && !scrolls && children.length && children.every(child => child.clickable);
    if (role && bounds && !whole && !children.length && !scrolls && isRun(element) && tidy(element.innerText))
      children = [{kind: "text", bounds, text: tidy(element.innerText)}];  // the control shows, though its words are covered
    if (!bounds || (wraps && role === "control" && !nameOf(element))) return children;
    if (wraps && children.length === 1 && /link|control/.test(children[0].kind)) children = children[0].children;  // as in a tab
    count.nodes++;
    const state = name => element.getAttribute(`aria-${name}`), checkable = /checkbox|radio|switch/.test(role);
    const options = tag === "select" ? [...element.options].slice(0, MAX_OPTIONS).map(option => option.text) : null;
    const held = options ? [...element.selectedOptions].map(option => option.text).join(", ")
      : role === "slider" ? element.value ?? state("valuenow") : whole && !checkable ? element.value ?? element.innerText : "";
    const kind = options ? `select: ${options.join(", ")}` : /radio|^tab$/.test(role) ? role
      : SEGMENTED.test(element.type) ? element.type : "";
    return [{
      kind: role || tag, bounds, children, text: tidy(held), description: nameOf(element), hint: tidy(kind),
      resource_id: tidy(element.id || element.getAttribute("name") || element.getAttribute("class") || tag).replaceAll("/", " "),
      clickable: !!role, checkable, checked: !!element.checked || state("checked") === "true",
      enabled: !element.matches(":disabled") && state("disabled") !== "true", password: element.type === "password",
      focused: element.matches(":focus"), scrollable: scrolls && !whole,
      selected: state("selected") === "true" || state("expanded") === "true",
    }];
  }

  // The innermost element that `pick` finds, through open shadow roots and frames of the same origin.
  function deepest(pick, x = 0, y = 0, root = document) {
    const found = pick(root, x, y), box = found?.contentDocument && found.getBoundingClientRect();
    if (box) return deepest(pick, x - box.left - found.clientLeft, y - box.top - found.clientTop, found.contentDocument);
    return found?.shadowRoot && found.shadowRoot !== root && deepest(pick, x, y, found.shadowRoot) || found;
  }

  Object.defineProperty(window, "__agentlab", {value: Object.freeze({
    view(skip) {
      for (const animation of document.getAnimations()) try { animation.finish(); } catch { /* it has no end */ }
      const frame = {x: 0, y: 0, clip: [0, 0, innerWidth, innerHeight]}, page = document.scrollingElement;
      const children = document.body ? describe(document.body, frame, {nodes: 0, skip}) : [];
      const more = page ? [page.scrollTop > 0 && "above", page.scrollHeight - page.scrollTop > innerHeight + 10 && "below"] : [];
      return {title: tidy(document.title), more: more.filter(Boolean), children};
    },
    selected() {
      const field = deepest(root => root.activeElement);
      return field?.type === "password" ? "" : String((field?.ownerDocument ?? document).getSelection());
    },
    caret(place) {
      const field = deepest(root => root.activeElement), selection = field?.ownerDocument.getSelection();
      if (SEGMENTED.test(field?.type)) {  // focus goes to the first segment
        field.blur();
        field.focus();
        return "segments";
      } else if (field?.select || field?.isContentEditable) {
        field.select ? field.select() : selection.selectAllChildren(field);
        if (place === "end") selection.modify("move", "forward", "documentboundary");
      }
    },
    // A real wheel scrolls some frames later, and says nothing when it has. So the event is sent, and its effect made.
    scroll(x, y, deltaX, deltaY) {
      let element = deepest((root, x, y) => root.elementFromPoint(x, y), x, y) ?? document.body;
      if (!element.dispatchEvent(new WheelEvent("wheel", {deltaX, deltaY, bubbles: true, cancelable: true}))) return;
      for (; element; element = element.parentElement ?? element.getRootNode().host ?? element.ownerDocument.defaultView.frameElement) {
        const before = element.scrollLeft + element.scrollTop, look = style(element);
        if (/auto|scroll/.test(deltaY ? look.overflowY : look.overflowX) || element === element.ownerDocument.scrollingElement)
          element.scrollBy({left: deltaX, top: deltaY, behavior: "instant"});
        if (element.scrollLeft + element.scrollTop !== before) return;
      }
    },
    choose(x, y, wanted) {
      const list = deepest((root, x, y) => root.elementFromPoint(x, y), x, y)?.closest("select");
      const option = list && [...list.options].find(each => tidy(each.text) === wanted && !each.disabled);
      if (!option || list.disabled) return list ? "option" : "list";
      option.selected = !(list.multiple && option.selected);
      for (const type of ["input", "change"]) list.dispatchEvent(new Event(type, {bubbles: true}));
      return "";
    },
  })});
})();
