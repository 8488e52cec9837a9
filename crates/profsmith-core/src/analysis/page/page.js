"use strict";

// Whatever comes from a profile enters the page only as text nodes and attribute values.

const HEATS = ["hot", "warm", "cold", "unreached"];
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const summary = data.summary;
const isHeap = summary.unit === "bytes";
const hasCounters = summary.kind.endsWith("instrumentation");
const heatLabels = [...HEATS.slice(0, 3), isHeap ? "calling" : hasCounters ? "unreached" : "weightless"];
const functions = data.functions.map(([name, file, weight, share, peak, counts, reached, heat]) => (
  { name, file, weight, share, peak, counts, reached, heat, group: groupOf(name, file) }
));
const filter = { text: "", heat: "", group: null };

const number = new Intl.NumberFormat("en").format;
const shortNumber = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const shareOf = (weight) => 100 * weight / (summary.total_weight || 1);
const countOf = (count) => `${number(count)} function${count === 1 ? "" : "s"}`;
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const compare = (a, b) => (a < b ? -1 : a > b ? 1 : 0);

function percent(value) {
  if (value > 0 && value < 0.005) return "<0.01%";
  return value < 100 && value >= 99.995 ? ">99.99%" : `${value.toFixed(2)}%`;
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function nameCell(name, detail) {
  const cell = element("span", "name", name, element("span", "quiet", detail ? ` ${detail}` : ""));
  cell.title = cell.textContent;
  return cell;
}

function bar(share, text = percent(share)) {
  const cell = element("span", "number bar", text);
  cell.style.setProperty("--share", `${share}%`);
  return cell;
}

/** The crate or outermost namespace of a demangled name, or else the file of a local function. */
function groupOf(name, file) {
  if (name[0] === "<") {
    const path = /(\w+)::/.exec(name);
    if (path) return path[1];
  }
  // A template function starts with its return type, so the path is the last word outside brackets.
  let [depth, start, group] = [0, 0, ""];
  const text = name.replace("(anonymous namespace)", "{anonymous}");
  for (let at = 0; at < text.length; at++) {
    const letter = text[at];
    if (letter === "<") depth++;
    else if (letter === ">") depth--;
    else if (depth > 0) continue;
    else if (letter === "(" || (letter === "o" && text.startsWith("operator", at))) break;
    else if (letter === " ") [start, group] = [at + 1, ""];
    else if (letter === ":" && !group) group = text.slice(start, at).split("<")[0];
  }
  return group || file || "(global)";
}

function showSummary() {
  document.title = byId("title").textContent = summary.profile;
  byId("subtitle").textContent = `${capital(summary.kind)} profile, ${countOf(summary.functions)}`;
  const tile = (label, className, value, detail) => (
    element("div", "tile", label, element("b", className, value), element("span", "quiet", detail))
  );
  const counts = `in ${number(summary.reached_counts)} ${isHeap ? "contexts" : "places"}`;
  byId("summary").append(
    tile(`Total ${summary.unit}`, "", shortNumber(summary.total_weight).replace("B", "G"), counts),
    ...HEATS.map((heat, index) => {
      const tally = summary[heat];
      const detail = heat === "unreached"
        ? `${percent(100 * tally.functions / (summary.functions || 1))} of all`
        : `${percent(tally.percent)} of the weight`;
      return tile(`${capital(heatLabels[index])} functions`, heat, number(tally.functions), detail);
    })
  );
}

/** Appends a folding list for each of `keys` that has functions. The first is open. */
function showFindings(section, findings, keys, figure) {
  keys.filter((key) => findings[key].length > 0).forEach((key, index) => {
    const tally = findings.totals[key];
    const rows = findings[key].map((it) => {
      const target = it.renamed_to && it.renamed_to.demangled;
      const detail = target && (target === it.demangled ? "(another symbol)" : `→ ${target}`);
      return element("div", "finding", figure(it), nameCell(it.demangled, detail));
    });
    if (rows.length < tally.functions) {
      rows.push(element("p", "quiet", `and ${number(tally.functions - rows.length)} more`));
    }
    const title = `${capital(key)}: ${countOf(tally.functions)}, ${percent(tally.percent)} of the weight`;
    const list = element("details", "", element("summary", "", title), element("div", "", ...rows));
    list.open = index === 0;
    section.append(list);
  });
  section.hidden = false;
}

function verdict(className, headline, detail) {
  return element("p", "verdict", element("b", className, headline), element("span", "quiet", detail));
}

function showCheck(check) {
  const tone = check.stale_percent < 1 ? "good" : check.stale_percent < 10 ? "warm" : "hot";
  const detail = `${percent(check.applied_percent)} would be applied, judging by ${check.evidence}.`;
  const notes = check.notes.slice();
  if (check.retarget_percent !== null) {
    notes.unshift(`after profsmith retarget, ${percent(check.retarget_percent)} would be applied`);
  }
  byId("check").append(
    verdict(tone, `${percent(check.stale_percent)} stale`, detail),
    ...notes.map((note) => element("p", "quiet", `${capital(note)}.`))
  );
  showFindings(byId("check"), check, ["changed", "renamed", "gone"], (it) => bar(it.percent));
}

function showDiff(diff) {
  const detail = `The weight went from ${number(diff.old_weight)} to ${number(diff.new_weight)} ${diff.unit}.`;
  byId("diff").append(verdict("", `${percent(diff.similarity_percent)} similar`, detail));
  const figure = (it) => element("span", "number", `${percent(it.old_percent)} → ${percent(it.new_percent)}`);
  showFindings(byId("diff"), diff, ["shifted", "rehashed", "renamed", "added", "removed"], figure);
}

/** The share of the weight in the first N functions, by heat and then weight. N is logarithmic. */
function showCurve() {
  const [left, right, top, bottom] = [40, 545, 10, 226];
  const curve = byId("curve");
  const draw = (tag, attributes, text = "") => {
    const node = document.createElementNS(curve.namespaceURI, tag);
    Object.entries(attributes).forEach(([key, value]) => node.setAttribute(key, value));
    node.textContent = text;
    curve.append(node);
  };
  const x = (rank) => left + (right - left) * Math.log(Math.max(rank, 1)) / Math.log(Math.max(functions.length, 2));
  const y = (share) => bottom - (bottom - top) * share / 100;
  for (let share = 0; share <= 100; share += 25) {
    draw("line", { class: "grid", x1: left, x2: right, y1: y(share), y2: y(share) });
    draw("text", { class: "quiet", x: left - 6, y: y(share) + 4, "text-anchor": "end" }, `${share}%`);
  }
  for (let rank = 1; rank <= functions.length; rank *= 10) {
    draw("text", { class: "quiet", x: x(rank), y: bottom + 15, "text-anchor": "middle" }, shortNumber(rank));
  }
  draw("text", { class: "quiet", x: (left + right) / 2, y: bottom + 32, "text-anchor": "middle" }, "functions, hottest first");

  let [rank, sum, last] = [0, 0, null];
  HEATS.forEach((heat, index) => {
    const weights = Float64Array.from(functions.filter((it) => it.heat === index).map((it) => it.weight));
    const points = last ? [last] : [];
    weights.sort().reverse().forEach((weight, at) => {
      sum += weight;
      rank++;
      if (!last || x(rank) - last[0] >= 1 || at === weights.length - 1) {
        points.push(last = [x(rank), y(shareOf(sum))]);
      }
    });
    if (weights.length > 0) draw("path", { class: heat, d: `M${points[0]} L${points.join(" ")}` });
  });
  const threshold = (heat, rank, height, label) => {
    const isLeft = x(rank) > (left + right) / 2;
    draw("line", { class: `threshold ${heat}`, x1: x(rank), x2: x(rank), y1: top, y2: bottom });
    draw("text", { class: heat, x: x(rank) + (isLeft ? -6 : 6), y: y(height), "text-anchor": isLeft ? "end" : "start" }, label);
  };
  const hot = summary.hot.functions;
  threshold("hot", hot, 14, `hot: a count ≥ ${number(summary.hot_threshold)}`);
  threshold("cold", hot + summary.warm.functions, 4, `cold: all counts ≤ ${number(summary.cold_threshold)}`);
}

function showGroups(onFilter) {
  const LISTED = 200;
  const groups = new Map();
  for (const it of functions) {
    if (!groups.has(it.group)) groups.set(it.group, { name: it.group, weight: 0, count: 0 });
    const group = groups.get(it.group);
    group.weight += it.weight;
    group.count++;
  }
  const choose = (name) => {
    filter.group = name;
    byId("ungroup").hidden = name === null;
    byId("ungroup").textContent = `${name} ×`;
    onFilter();
    byId("functions").scrollIntoView({ block: "nearest" });
  };
  const sorted = [...groups.values()].sort((a, b) => b.weight - a.weight || compare(a.name, b.name));
  for (const { name, weight, count } of sorted.slice(0, LISTED)) {
    const row = element("button", "group", nameCell(name), element("span", "number quiet", countOf(count)), bar(shareOf(weight)));
    row.onclick = () => choose(name);
    byId("groups").append(row);
  }
  if (sorted.length > LISTED) byId("groups").append(element("p", "quiet", `and ${number(sorted.length - LISTED)} more`));
  byId("ungroup").onclick = () => choose(null);
}

function matchesText(it) {
  if (it.text === undefined) it.text = `${it.name} ${it.file}`.toLowerCase();
  return it.text.includes(filter.text);
}

/** Only the rows in sight exist. Returns the function that applies the filter. */
function showTable() {
  // Browsers limit an element's height, so a very long list scrolls in larger steps.
  const [ROW_HEIGHT, ROWS_IN_SIGHT, MAX_HEIGHT] = [24, 20, 8e6];
  const columns = [
    ["Function", (it) => it.name],
    ["Heat", (it) => it.heat],
    [isHeap ? "With callees" : "Share", (it) => it.share],
    [capital(summary.unit), (it) => it.weight],
    ["Largest", (it) => it.peak],
    [isHeap ? "Contexts" : "Reached", (it) => (isHeap ? it.counts : it.reached / (it.counts || 1))],
  ];
  const scroller = byId("scroller");
  const sorted = functions.slice();
  let shown = [];

  const row = (it) => element(
    "div", "row",
    nameCell(it.name, it.file),
    element("span", HEATS[it.heat], heatLabels[it.heat]),
    bar(shareOf(it.share)),
    element("span", "number", number(it.weight)),
    element("span", "number", number(it.peak)),
    element("span", "number quiet", isHeap ? number(it.counts) : `${number(it.reached)} / ${number(it.counts)}`)
  );
  const draw = () => {
    const progress = scroller.scrollTop / (scroller.scrollHeight - scroller.clientHeight || 1);
    const first = Math.round(progress * Math.max(shown.length - ROWS_IN_SIGHT, 0));
    byId("rows").replaceChildren(...shown.slice(first, first + ROWS_IN_SIGHT).map(row));
  };
  const refresh = () => {
    shown = sorted.filter((it) => (
      (filter.heat === "" || it.heat === Number(filter.heat))
      && (filter.group === null || it.group === filter.group)
      && (filter.text === "" || matchesText(it))
    ));
    const weight = shown.reduce((sum, it) => sum + it.weight, 0);
    byId("shown").textContent = `${countOf(shown.length)}, ${percent(shareOf(weight))} of the weight`;
    byId("extent").style.height = `${Math.min(shown.length * ROW_HEIGHT, MAX_HEIGHT)}px`;
    scroller.scrollTop = 0;
    draw();
  };
  const buttons = columns.map(([title, key], index) => {
    const isText = index < 2;
    const button = element("button", isText ? "" : "number", title);
    button.onclick = () => {
      const order = -button.dataset.order || (isText ? 1 : -1);
      buttons.forEach((other) => delete other.dataset.order);
      button.dataset.order = order;
      sorted.sort((a, b) => order * compare(key(a), key(b)));
      refresh();
    };
    return button;
  });
  byId("columns").append(...buttons);
  byId("heat").append(...heatLabels.map((label, index) => new Option(capital(label), index)));
  scroller.onscroll = draw;
  buttons[2].click();
  return refresh;
}

/** Callers stand above their callees. Returns the function that redraws the graph. */
function showFlameGraph() {
  const [FRAME_HEIGHT, MIN_WIDTH, MIN_LABEL_WIDTH] = [18, 0.12, 1.5];
  const frames = data.frames.map(([, index, weight]) => ({ owner: functions[index], weight, callees: [] }));
  const root = frames[0];
  root.owner = { name: "all", file: "" };
  data.frames.slice(1).forEach(([parent], index) => {
    frames[index + 1].caller = frames[parent];
    frames[parent].callees.push(frames[index + 1]);
  });
  frames.forEach((frame) => frame.callees.sort((a, b) => b.weight - a.weight));
  const describe = (frame) => (
    `${percent(shareOf(frame.weight))}, ${number(frame.weight)} ${summary.unit}: ${frame.owner.name}`
  );
  const colour = (name) => {
    const hash = [...name.slice(-24)].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 9973, 0);
    return `hsl(${14 + hash % 34} 88% ${68 + hash % 11}%)`;
  };
  let focus = root;

  const box = (frame, depth, start, width) => {
    const node = element("div", "", width >= MIN_LABEL_WIDTH ? frame.owner.name : "");
    node.classList.toggle("match", filter.text !== "" && matchesText(frame.owner));
    Object.assign(node.style, { top: `${depth * FRAME_HEIGHT}px`, left: `${start}%`, width: `${width}%` });
    node.style.background = colour(frame.owner.name);
    node.title = describe(frame);
    node.onmouseenter = () => (byId("frame").textContent = node.title);
    node.onclick = () => zoom(frame);
    return node;
  };
  const zoom = (target) => {
    focus = target;
    const callers = [];
    for (let frame = focus.caller; frame; frame = frame.caller) callers.push(frame);
    const boxes = document.createDocumentFragment();
    callers.reverse().forEach((frame, depth) => boxes.appendChild(box(frame, depth, 0, 100)).classList.add("caller"));
    const pending = [[focus, callers.length, 0]];
    const widthOf = (frame) => 100 * frame.weight / focus.weight;
    let deepest = 0;
    while (pending.length > 0) {
      const [frame, depth, start] = pending.pop();
      boxes.append(box(frame, depth, start, widthOf(frame)));
      deepest = Math.max(deepest, depth);
      let next = start;
      for (const callee of frame.callees.filter((it) => widthOf(it) >= MIN_WIDTH)) {
        pending.push([callee, depth + 1, next]);
        next += widthOf(callee);
      }
    }
    byId("flame").replaceChildren(boxes);
    byId("flame").style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
    byId("frame").textContent = focus === root ? "Click a frame to zoom in." : describe(focus);
    byId("unzoom").disabled = focus === root;
  };
  byId("unzoom").onclick = () => zoom(root);
  byId("stacks").hidden = false;
  zoom(root);
  return () => zoom(focus);
}

function main() {
  showSummary();
  if (data.check) showCheck(data.check);
  if (data.diff) showDiff(data.diff);
  showCurve();
  const refreshTable = showTable();
  const refreshGraph = data.frames ? showFlameGraph() : () => {};
  showGroups(refreshTable);
  byId("search").oninput = (event) => {
    filter.text = event.target.value.trim().toLowerCase();
    refreshTable();
    refreshGraph();
  };
  byId("heat").onchange = (event) => {
    filter.heat = event.target.value;
    refreshTable();
  };
}

main();
