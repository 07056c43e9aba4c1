// A page's timers, frames and dates, on a clock that moves only when `__advance` is called.
(() => {
  const START = Date.UTC(2017, 0, 2, 9), FRAME = 16, MAX_CALLS = 5000, RealDate = Date, timers = new Map();
  let now = 0, last = 0;
  const add = (call, delay, repeats, given) => {
    delay = Math.max(Number(delay) || 0, 1);
    timers.set(++last, {call, due: now + delay, every: repeats && delay, given});
    return last;
  };
  window.setTimeout = (call, delay, ...given) => add(call, delay, false, given);
  window.setInterval = (call, delay, ...given) => add(call, delay, true, given);
  window.requestAnimationFrame = call => add(() => call(now), FRAME, false, []);
  window.clearTimeout = window.clearInterval = window.cancelAnimationFrame = id => void timers.delete(id);
  performance.now = () => now;
  window.Date = new Proxy(RealDate, {
    construct: (_, given) => given.length ? new RealDate(...given) : new RealDate(START + now),
    get: (_, name) => name === "now" ? () => START + now : RealDate[name],
  });
  window.__advance = milliseconds => {
    const end = now + milliseconds;
    for (let calls = 0; calls < MAX_CALLS; calls++) {
      const [id, timer] = [...timers].reduce((a, b) => b[1].due < a[1].due ? b : a, [0, {due: Infinity}]);
      if (timer.due > end) break;
      now = Math.max(now, timer.due);
      timer.every ? timer.due += timer.every : timers.delete(id);
      try { timer.call(...timer.given); } catch (error) { reportError(error); }
    }
    now = end;
  };
})();
