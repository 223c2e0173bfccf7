// Shows one scope or one computation at a time. Text from the module only ever goes through textContent and fillText.

const MOST_LISTED = 200, READABLE_SCALE = 0.35;
// A module with fewer steps is clear without its scopes.
const FEWEST_TO_FOLD = 30;

const module = JSON.parse(document.querySelector("#data").textContent);
const [canvas, search, list, details, nav] = ["canvas", "#search", "#list", "#details", "nav"].map((selector) => document.querySelector(selector));
// `x` and `y` are the point of the graph in the middle of the canvas.
const view = { x: 0, y: 0, scale: 1 };
let shown, selected, matches = [], nextMatch = 0, isDrawing = false;

for (const computation of module.computations) {
  for (const node of computation.nodes) {
    node.computation = computation;
    node.callees = node.calls.map((index) => module.computations[index]);
    node.isStack = node.callees.length > 0;
    for (const callee of node.callees) callee.caller ??= node;
  }
}
const scopes = foldScopes(module), entry = module.computations[0];
const hasScopes = [...scopes.parts.keys()].some((name) => !["(arguments)", "(no line)"].includes(name));

function element(tag, text, ...children) {
  const made = document.createElement(tag);
  made.textContent = text;
  made.append(...children);
  return made;
}

function section(title, items, row) {
  const rest = items.length > MOST_LISTED ? [element("small", `and ${items.length - MOST_LISTED} more`)] : [];
  return items.length ? [element("h2", title), ...items.slice(0, MOST_LISTED).map(row), ...rest] : [];
}

function link(text, note, onclick) {
  return Object.assign(element("button", text, element("small", note)), { onclick });
}

const nodeLink = (node) => link(node.name, node.scope ? weightText(node.scope) : node.labels.slice(1).join(" "), () => goTo(node));
const computationLink = (computation, caller) => link(computation.name, computation.nodes.length, () => unfold(computation, caller));

// The scopes, heaviest first, with those that lead to the open one unfolded.
function scopeRows(scope, depth) {
  const isOpen = (part) => {
    for (let each = shown.scope; each; each = each.parent) if (each === part) return true;
    return part.share > 0.5;
  };
  return [...scope.parts.values()].sort((a, b) => b.weight - a.weight).flatMap((part) => {
    const row = link(part.name, weightText(part), () => openScope(part));
    row.className = part === shown.scope ? "scope open" : "scope";
    row.style.cssText = `padding-left: ${4 + 12 * depth}px; --share: ${100 * part.share}%`;
    return [row, ...(isOpen(part) ? scopeRows(part, depth + 1) : [])];
  });
}

function openScope(scope) {
  unfold(graphOfScope(scope));
}

function unfold(computation, caller) {
  computation.caller = caller ?? computation.caller;
  layOut((shown = computation));
  nav.replaceChildren(link(shown.name, shown.nodes.length, fit));
  let outermost = shown;
  for (; outermost.caller && !outermost.scope; outermost = outermost.caller.computation) {
    nav.prepend(link(outermost.caller.computation.name, "", goTo.bind(null, outermost.caller)));
  }
  for (let scope = outermost.scope?.parent; scope; scope = scope.parent) nav.prepend(link(scope.name, "", openScope.bind(null, scope)));
  if (!search.value) runSearch();
  select(undefined);
  fit();
  if (view.scale < READABLE_SCALE) centre(shown.nodes[shown.scope ? Math.min(2, shown.root) : shown.root]);
}

function centre(node) {
  Object.assign(view, { x: node.x, y: node.y, scale: Math.max(view.scale, 0.8) });
  redraw();
}

function goTo(node) {
  if (node.computation !== shown) unfold(node.computation);
  select(node);
  centre(node);
}

function fit() {
  const { left, right, top, bottom } = shown.bounds;
  const scale = Math.min(1.2, canvas.clientWidth / (right - left + 60), canvas.clientHeight / (bottom - top + 60));
  Object.assign(view, { x: (left + right) / 2, y: (top + bottom) / 2, scale });
  redraw();
}

function select(node) {
  selected = node;
  details.replaceChildren();
  if (node) {
    details.append(
      element("pre", node.source ? `${node.text}\n\n${node.source}` : node.text),
      ...section(node.scope ? "Open" : "Calls", node.callees, (callee) => computationLink(callee, node)),
      ...section("In its computation", node.original ? [node.original] : [], nodeLink),
      ...section("Inputs", node.inputs, nodeLink),
      ...section("Users", node.users, nodeLink),
    );
  }
  redraw();
}

function runSearch() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const hasAll = (text) => words.every((word) => text.toLowerCase().includes(word));
  const nodes = module.computations.flatMap((computation) => computation.nodes);
  for (const node of nodes) node.isMatch = words.length > 0 && hasAll(`${node.name} ${node.text} ${node.source ?? ""}`);
  const rank = (node) => (node.name === search.value.trim() ? 0 : hasAll(node.labels.join(" ")) ? 1 : 2);
  matches = nodes.filter((node) => node.isMatch).sort((a, b) => rank(a) - rank(b));
  nextMatch = 0;
  const computations = module.computations.filter((computation) => hasAll(computation.name));
  const showsScopes = hasScopes && words.length === 0;
  const title = scopes.measure === "ms" ? "Scopes, by time" : "Scopes, by the arrays that they make";
  list.replaceChildren(
    ...section(title, showsScopes ? scopeRows(scopes, 0) : [], (row) => row),
    ...section(`Instructions (${matches.length})`, matches, nodeLink),
    ...section(`Computations (${computations.length})`, showsScopes && shown.scope ? [] : computations, (computation) => computationLink(computation)),
  );
  if (!list.children.length) list.append(element("small", "Nothing matches"));
  redraw();
}

function redraw() {
  if (!isDrawing) requestAnimationFrame(draw);
  isDrawing = true;
}

function draw() {
  isDrawing = false;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  const pen = canvas.getContext("2d"), scale = view.scale * devicePixelRatio;
  pen.setTransform(scale, 0, 0, scale, canvas.width / 2 - view.x * scale, canvas.height / 2 - view.y * scale);
  const reach = canvas.height / 2 / scale + NODE_HEIGHT;
  const isVisible = (top, bottom) => bottom > view.y - reach && top < view.y + reach;
  for (const node of shown.nodes) {
    for (const edge of node.edges) {
      // A long edge that only passes through would hide those that end here.
      const { input } = edge, isLit = node === selected || input === selected;
      const isNear = view.scale < READABLE_SCALE || !edge.isLong || isVisible(input.y, input.y) || isVisible(node.y, node.y);
      if (isVisible(input.y, node.y) && (isNear || isLit)) drawEdge(pen, edge, node, isLit);
    }
  }
  pen.setLineDash([]);
  for (const node of shown.nodes) if (isVisible(node.y, node.y)) drawNode(pen, node);
}

function drawEdge(pen, { input, gaps, port, isWait, isLong }, user, isLit) {
  const x = user.x + port, bottom = user.y - NODE_HEIGHT / 2;
  pen.strokeStyle = pen.fillStyle = isLit ? "#1565c0" : isLong ? "#cfd8dc" : "#78909c";
  pen.lineWidth = Math.max(isLit ? 2.5 : 1.2, 0.5 / view.scale);
  pen.setLineDash(isWait ? [4, 4] : []);
  pen.beginPath();
  [input, ...gaps].forEach((from, step) => {
    const to = gaps[step] ?? { x, y: user.y }, [leaves, arrives] = [from.y + NODE_HEIGHT / 2, to.y - NODE_HEIGHT / 2];
    const bend = Math.min((arrives - leaves) / 2, 2 * ROW_HEIGHT);
    pen.lineTo(from.x, leaves);
    pen.bezierCurveTo(from.x, leaves + bend, to.x, arrives - bend, to.x, arrives);
  });
  pen.stroke();
  if (view.scale < READABLE_SCALE) return;
  pen.beginPath();
  for (const [right, up] of [[0, 0], [-3.5, 7], [3.5, 7]]) pen.lineTo(x + right, bottom - up);
  pen.fill();
}

const isMatch = (node) => node.isMatch || (matches.length > 0 && node.steps?.some((step) => step.node.isMatch));

function drawNode(pen, node) {
  const isMarked = node === selected || isMatch(node), left = node.x - node.width / 2, top = node.y - NODE_HEIGHT / 2;
  pen.fillStyle = node.colour;
  pen.strokeStyle = node === selected ? "#1565c0" : isMatch(node) ? "#e65100" : "#607d8b";
  pen.lineWidth = Math.max(isMarked || (node === shown.nodes[shown.root] && !shown.scope) ? 3 : 1, (isMarked ? 3 : 0.4) / view.scale);
  // A node that holds others is a stack of two.
  for (const shift of node.isStack ? [5, 0] : [0]) {
    pen.beginPath();
    pen.roundRect(left + shift, top + shift, node.width, NODE_HEIGHT, 6);
    pen.fill();
    pen.stroke();
  }
  if (view.scale < READABLE_SCALE) return;
  pen.textAlign = "center";
  node.labels.forEach((label, line) => {
    pen.font = `${line === 1 ? "bold " : ""}11px ui-monospace, monospace`;
    pen.fillStyle = line === 1 ? "#212121" : "#455a64";
    pen.fillText(label, node.x, top + 15 + 15 * line, node.width - 8);
  });
}

function pointAt({ offsetX, offsetY }) {
  return [view.x + (offsetX - canvas.clientWidth / 2) / view.scale, view.y + (offsetY - canvas.clientHeight / 2) / view.scale];
}

function nodeAt(event) {
  const [x, y] = pointAt(event);
  return shown.nodes.find((node) => Math.abs(node.x - x) <= node.width / 2 && Math.abs(node.y - y) <= NODE_HEIGHT / 2);
}

let drag;
canvas.onpointerdown = (event) => {
  drag = { x: event.clientX, y: event.clientY, distance: 0 };
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  if (!drag) return;
  const [right, down] = [event.clientX - drag.x, event.clientY - drag.y];
  drag = { x: event.clientX, y: event.clientY, distance: drag.distance + Math.hypot(right, down) };
  view.x -= right / view.scale;
  view.y -= down / view.scale;
  redraw();
};
canvas.onpointerup = (event) => {
  if (drag?.distance < 4) select(nodeAt(event));
  drag = undefined;
};
canvas.ondblclick = (event) => {
  const node = nodeAt(event);
  // Of a loop's two computations, the body is the last.
  if (node?.callees.length) unfold(node.callees.at(-1), node);
};
canvas.onwheel = (event) => {
  event.preventDefault();
  const [x, y] = pointAt(event), scale = Math.min(3, Math.max(0.0005, view.scale * Math.exp(-event.deltaY / 400)));
  Object.assign(view, { x: x + ((view.x - x) * view.scale) / scale, y: y + ((view.y - y) * view.scale) / scale, scale });
  redraw();
};
search.oninput = runSearch;
search.onkeydown = (event) => {
  if (event.key === "Enter" && matches.length) goTo(matches[nextMatch++ % matches.length]);
};
document.querySelector("#fit").onclick = fit;
document.querySelector("#root").onclick = () => goTo(shown.nodes[shown.root]);
document.querySelector("#entry").onclick = () => unfold(entry);
Object.assign(document.querySelector("#scopes"), { onclick: () => openScope(scopes), hidden: !hasScopes });
window.onresize = redraw;

document.title = document.querySelector("h1").textContent = module.name;
if (module.top === null && hasScopes && module.steps.length >= FEWEST_TO_FOLD) openScope(scopes);
else unfold(module.computations[module.top ?? 0]);
