// Users' text is only ever set as text. HTML from `show` goes into a frame that runs no scripts.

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
  const [top, buttons, notice, row] = ["top", "buttons", "notice", "row"].map((name) => element("div", name));
  const thresholds = element("section", "thresholds");
  const root = element("div", "annotate", top, buttons, notice, row, thresholds);
  root.tabIndex = 0;
  root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take the keys
  notice.role = "status";
  let typed = "";

  function send(action) {
    const { turn, is_open } = model.get("question");
    if (root.ariaBusy === "true" || (!is_open && action !== "undo")) return;
    root.ariaBusy = "true";
    root.focus({ preventScroll: true });
    model.send({ action, turn });
  }

  function button(key, name, action, isEnabled) {
    const made = element("button", typeof action === "number" ? "class" : "", element("kbd", "", key));
    if (name !== key) made.append(` ${name}`);
    made.onclick = (event) => event.detail < 2 && send(action); // a double click is one answer
    made.disabled = !isEnabled;
    return made;
  }

  const needsEnter = () => model.get("question").classes.some(({ key }) => !/^\d$/.test(key));

  function drawQuestion() {
    const question = model.get("question");
    if (root.matches(":focus-within")) root.focus({ preventScroll: true }); // a button is about to go
    const hint = element("span", "hint", "Click here to use the keys");
    const how = element("span", "how", needsEnter() ? "Type a class's key, then Enter" : "");
    top.replaceChildren(element("b", "", question.title), hint, how, element("span", "note", question.status));
    buttons.replaceChildren(
      ...question.classes.map(({ key, name }, id) => button(key, name, id, question.is_open)),
      button("s", "Skip", "skip", question.is_open),
      button("u", "Undo", "undo", true),
    );
    notice.replaceChildren(element("span", question.is_error ? "error" : "note", question.notice));
    row.replaceChildren(
      ...(question.view ? [viewOf(question.view, root)] : []),
      ...(question.cells ? cellsOf(question) : []),
      ...(question.votes ? [votesOf(question.votes)] : []),
    );
    root.ariaBusy = "false";
    typed = "";
  }

  root.onkeydown = (event) => {
    const isOurs = event.key.length === 1 || (typed && ["Enter", "Backspace"].includes(event.key));
    if (!isOurs || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === " " && !typed) return; // it presses the button that has the focus
    event.stopPropagation();
    event.preventDefault();
    if (event.repeat || root.ariaBusy === "true") return; // a held key must not answer rows unseen
    const key = event.key.toLowerCase();
    const keys = model.get("question").classes.map((each) => each.key.toLowerCase());
    if (!typed && (key === "s" || key === "u")) return send(key === "s" ? "skip" : "undo");
    if (!needsEnter()) return keys.includes(key) && send(keys.indexOf(key));
    if (key === "enter" && keys.includes(typed)) return send(keys.indexOf(typed));
    typed = key === "enter" ? "" : key === "backspace" ? typed.slice(0, -1) : typed + key;
    notice.replaceChildren(element("kbd", "", typed));
  };

  const redraw = () => drawThresholds(thresholds, model.get("thresholds"));
  model.on("change:question", drawQuestion);
  model.on("change:thresholds", redraw);
  el.append(root);
  drawQuestion();
  redraw();
}

export default { render };
