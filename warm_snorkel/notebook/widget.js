// Users' text is only ever set as text. HTML from `show` goes into a frame that runs no scripts.

const UNSEEN_MS = 300; // a press this soon was meant for the last question
const PATIENCE_MS = 5_000;
const MAX_MATCHES = 20;
const COMMANDS = new Map([["s", "skip"], ["u", "undo"]]);

function element(tag, name, ...children) {
  const made = document.createElement(tag);
  made.className = name ? `warm-${name}` : "";
  made.append(...children);
  return made;
}

function framed(html, parent) {
  const frame = element("iframe", "frame");
  frame.title = "The row";
  frame.setAttribute("sandbox", "allow-same-origin"); // enough to measure its height
  frame.srcdoc = html;
  frame.onload = () => {
    const page = frame.contentDocument;
    const { font } = getComputedStyle(parent);
    Object.assign(page.body.style, { font, margin: 0, padding: "4px", display: "flow-root" });
    const fit = () => (frame.style.height = `${page.body.scrollHeight + 2}px`);
    new ResizeObserver(fit).observe(page.body);
    fit();
    page.addEventListener("click", () => page.getSelection().isCollapsed && parent.focus());
  };
  return frame;
}

function viewOf(view, parent) {
  if (view.image) return Object.assign(element("img", "image"), { src: view.image, alt: "The row" });
  if (view.html) return framed(view.html, parent);
  return view.error ? element("p", "error", view.error) : element("p", "text", view.text);
}

function cellsOf({ cells, hidden }) {
  const list = element("div", "cells");
  for (const [name, text] of cells) {
    const value = Object.assign(element("div", /[▁-█]{9}/.test(text) ? "text warm-signal" : "text", text), { dir: "auto" });
    list.append(element("div", text.length > 24 ? "long" : "", element("div", "name", name), value));
  }
  const note = `Hidden as likely gold labels: ${hidden} ${hidden === 1 ? "column" : "columns"}.`;
  return hidden ? [list, element("p", "note", note)] : [list];
}

function votesOf(votes) {
  const lines = votes.map((vote) => element("tr", "", ...vote.map((text) => element("td", "", text))));
  const body = lines.length ? element("table", "", ...lines) : element("p", "note", "No rule votes.");
  return element("section", "votes", element("h4", "", "Votes"), body);
}

// Lines are kept from one answer to the next, so that their marks slide.
function drawThresholds(section, thresholds) {
  const names = JSON.stringify(thresholds.map((each) => each.name));
  if (section.dataset.names !== names) {
    section.dataset.names = names;
    const lines = thresholds.map(({ name }) => {
      const track = element("div", "track", ...["range", "guess", "value"].map((part) => element("i", part)));
      return element("div", "threshold", element("span", "", name), track, element("span", "figures"));
    });
    const legend = element("span", "note", "   The tick is your guess; the dot is refined, within its 90% interval.");
    section.replaceChildren(...(lines.length ? [element("h4", "", "Thresholds", legend), ...lines] : []));
  }
  section.querySelectorAll(".warm-threshold").forEach((line, at) => {
    const { before, after, places } = thresholds[at];
    const [, track, figures] = line.children;
    figures.textContent = before === after ? before : `${before} → ${after}`;
    track.style.visibility = places ? "" : "hidden";
    ["value", "low", "high"].forEach((name, i) => track.style.setProperty(`--${name}`, places?.[i] ?? 0.5));
  });
}

function render({ model, el }) {
  const parts = ["top", "buttons", "notice", "row", "note"].map((name) => element("div", name));
  const [top, buttons, notice, row, advice] = parts;
  const thresholds = element("section", "thresholds");
  const root = element("div", "annotate", ...parts, thresholds);
  root.tabIndex = 0;
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take the keys
  notice.role = "status";
  let question = { classes: [] };
  let typed = "";
  let ticked = new Set(); // among tags
  let timer;

  function after(delay, act) {
    clearTimeout(timer);
    timer = setTimeout(act, delay);
  }

  function request(action) {
    root.ariaBusy = "true";
    const advice = "The kernel has not replied. If it was restarted, run this cell again.";
    after(PATIENCE_MS, () => notice.replaceChildren(element("span", "error", advice)));
    model.send({ action, turn: question.turn });
  }

  function send(action) {
    const needsRow = action !== "undo" && action.correct === undefined;
    if (root.ariaBusy === "true" || question.is_retired || (needsRow && !question.is_open)) return;
    typed = "";
    root.focus({ preventScroll: true });
    if (question.has_tags && typeof action === "number") {
      if (!ticked.delete(action)) ticked.add(action);
      drawButtons();
    } else if (action === "save" || action === "none") {
      // Saving nothing is a slip of the hand, and so is "none" beside a tick.
      if ((action === "save") === (ticked.size > 0)) request({ tags: [...ticked] });
    } else request(action);
  }

  function button(key, name, action, isEnabled) {
    const made = element("button", typeof action === "number" ? "class" : "", element("kbd", "", key));
    if (name !== key) made.append(` ${name}`);
    made.onclick = (event) => event.detail < 2 && send(action); // a double click is one answer
    made.disabled = !isEnabled;
    if (question.has_tags && typeof action === "number") made.ariaPressed = ticked.has(action);
    return made;
  }

  const tagButtons = () => [
    button("Enter", "Save", "save", question.is_open && ticked.size > 0),
    button("n", "None of these", "none", question.is_open && !ticked.size),
  ];
  const command = (key) => (question.has_tags && key === "n" ? "none" : COMMANDS.get(key));

  function corrections() {
    const lines = ["Correct an answer", ...question.past].map((text) => element("option", "", text));
    const list = Object.assign(element("select", "", ...lines), { ariaLabel: "Correct an answer" });
    list.onchange = () => {
      send({ correct: list.selectedIndex - 1 });
      list.selectedIndex = 0;
    };
    return list;
  }

  const needsEnter = () => question.classes.some(({ key }) => !/^\d$/.test(key));
  const classesWhere = (holds) => question.classes.flatMap((each, id) => (holds(each) ? [id] : []));
  const named = (field) => classesWhere((each) => each[field].toLowerCase() === typed);
  const matches = () => [...new Set([...named("key"), ...classesWhere(({ name }) => name.toLowerCase().includes(typed))])];

  function drawButtons() {
    if (root.matches(":focus-within")) root.focus({ preventScroll: true }); // a button is about to go
    const ids = typed ? matches().slice(0, MAX_MATCHES) : [...new Set([...(question.offered ?? []), ...ticked])];
    buttons.replaceChildren(
      ...ids.map((id) => button(question.classes[id].key, question.classes[id].name, id, question.is_open)),
      ...(question.has_tags ? tagButtons() : []),
      button("s", "Skip", "skip", question.is_open),
      button("u", "Undo", "undo", !question.is_retired),
      ...(question.past?.length ? [corrections()] : []),
    );
    const said = element("span", question.is_error ? "error" : "note", question.notice);
    notice.replaceChildren(typed ? element("kbd", "", typed) : said);
  }

  function drawQuestion(next) {
    if (next.turn === question.turn) return; // another view asked for it
    if (!next.is_error) ticked = new Set();
    question = next;
    const hint = element("span", "hint", "Click here to use the keys");
    const how = element("span", "how", needsEnter() ? "Type a key or part of a name, then Enter" : "");
    top.replaceChildren(element("b", "", question.title), hint, how, element("span", "note", question.status));
    drawButtons();
    row.replaceChildren(
      ...(question.view ? [viewOf(question.view, root)] : []),
      ...(question.cells ? cellsOf(question) : []),
      ...(question.votes ? [votesOf(question.votes)] : []),
    );
    root.ariaBusy = "true";
    after(UNSEEN_MS, () => (root.ariaBusy = "false"));
  }

  function enter() {
    const only = matches().length === 1 ? matches() : [];
    const action = named("key")[0] ?? named("name")[0] ?? command(typed) ?? only[0];
    if (action !== undefined) send(action);
  }

  root.onkeydown = (event) => {
    const isSaving = event.key === "Enter" && !typed && ticked.size > 0 && event.target === root;
    const isOurs = isSaving || event.key.length === 1 || (typed && ["Enter", "Backspace", "Escape"].includes(event.key));
    if (!isOurs || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === " " && !typed) return; // it presses the button that has the focus
    event.stopPropagation();
    event.preventDefault();
    if (event.repeat) return; // a held key must not answer rows unseen
    if (isSaving) return send("save");
    const key = event.key.toLowerCase();
    if (!needsEnter()) {
      const action = command(key) ?? classesWhere((each) => each.key === key)[0];
      return action !== undefined && send(action);
    }
    if (key === "enter") return enter();
    // Typing goes on while we are busy, or "11" could lose its first digit.
    typed = key === "escape" ? "" : key === "backspace" ? typed.slice(0, -1) : typed + key;
    drawButtons();
  };

  function redraw() {
    drawThresholds(thresholds, model.get("thresholds"));
    advice.textContent = model.get("advice");
  }

  model.on("msg:custom", drawQuestion);
  model.on("change:thresholds", redraw);
  model.on("change:advice", redraw);
  el.append(root);
  notice.textContent = "Waiting for the kernel.";
  redraw();
  request("show");
}

export default { render };
