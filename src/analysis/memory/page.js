"use strict";
// Every name from the module goes into the page as text, never as markup.
const find = (selector) => document.querySelector(selector);
const data = JSON.parse(find("#data").textContent);
const buffers = data.buffers.map(([bytes, first, last, key, ...cells]) => ({ bytes, first, last, key, cells }));
const COLOURS = ["#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#ff9da7", "#9c755f"];
const OTHER = { key: "all others", colour: "#a5a5a5" };
const MOST_ROWS = 200;
const MOST_LETTERS = 26;
const MARGIN = { left: 76, top: 10, bottom: 22 };

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${+(bytes / 1024 ** power).toFixed(power ? 2 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const keepEnd = (text, most) => (text.length > most ? `…${text.slice(1 - most)}` : text);

// The groups with the largest area in the chart get a colour each.
const areas = new Map();
for (const { key, bytes, first, last } of buffers) areas.set(key, (areas.get(key) ?? 0) + bytes * (last - first + 1));
const largest = [...areas].sort((a, b) => b[1] - a[1]).slice(0, COLOURS.length);
const layers = [...largest.map(([key], index) => ({ key, colour: COLOURS[index] })), OTHER];
const layerOf = (buffer) => layers.find((layer) => layer.key === buffer.key) ?? OTHER;
for (const layer of layers) layer.live = new Float64Array(data.steps.length + 1);
for (const buffer of buffers) {
  const { live } = layerOf(buffer);
  live[buffer.first] += buffer.bytes;
  live[buffer.last + 1] -= buffer.bytes;
}
for (const { live } of layers) for (let step = 1; step < live.length; step++) live[step] += live[step - 1];
const totals = data.steps.map((_, step) => layers.reduce((sum, layer) => sum + layer.live[step], 0));

const canvas = find("canvas");
const plotWidth = () => canvas.clientWidth - MARGIN.left;
let chosen = data.peakStep;

// Of the steps under one column of pixels, the fullest, so that no peak is lost.
function stepAt(x) {
  const [from, to] = [x, x + 1].map((edge) => Math.floor((edge / plotWidth()) * totals.length));
  let fullest = Math.min(Math.max(from, 0), totals.length - 1);
  for (let step = fullest; step < Math.min(to, totals.length); step++) if (totals[step] > totals[fullest]) fullest = step;
  return fullest;
}

function draw() {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const showsCard = data.capacity && data.capacity < 2 * data.allocated;
  const top = 1.06 * Math.max(data.allocated, totals[data.peakStep], showsCard ? data.capacity : 1);
  const floor = height - MARGIN.bottom;
  const y = (bytes) => floor - (bytes / top) * (floor - MARGIN.top);
  for (let x = 0; x < plotWidth(); x++) {
    const step = stepAt(x);
    let below = 0;
    for (const { live, colour } of layers) {
      pen.fillStyle = colour;
      pen.fillRect(MARGIN.left + x, y(below + live[step]), 1, y(below) - y(below + live[step]));
      below += live[step];
    }
  }
  pen.fillStyle = getComputedStyle(document.body).color;
  pen.font = "12px system-ui, sans-serif";
  const label = (text, x, at, align) => Object.assign(pen, { textAlign: align }).fillText(text, x, at);
  const tick = 2 ** Math.ceil(Math.log2(top / 6));
  for (let bytes = 0; bytes < top; bytes += tick) label(size(bytes), MARGIN.left - 8, y(bytes) + 4, "right");
  for (const [name, bytes] of [["allocated", data.allocated], ...(showsCard ? [["the card", data.capacity]] : [])]) {
    for (let x = MARGIN.left; x < width; x += 8) pen.fillRect(x, y(bytes), 4, 1);
    label(`${name}: ${size(bytes)}`, name === "allocated" ? MARGIN.left + 4 : width, y(bytes) - 4, name === "allocated" ? "left" : "right");
  }
  label("first instruction", MARGIN.left, height - 4, "left");
  label(`last, of ${totals.length}`, width, height - 4, "right");
  pen.fillRect(MARGIN.left + ((chosen + 0.5) / totals.length) * plotWidth() - 1, MARGIN.top, 2, floor - MARGIN.top);
}

function swatch(colour) {
  const element = Object.assign(document.createElement("span"), { className: "swatch" });
  element.style.background = colour;
  return element;
}

const lines = new Map(Object.entries(data.lines));
const fileAndLine = (source) => source.slice(source.lastIndexOf("/") + 1);
const codeAt = (source) => Object.assign(document.createElement("code"), { textContent: lines.get(source) ?? "" });

function choose(step) {
  chosen = Math.min(Math.max(step, 0), totals.length - 1);
  const live = buffers.filter(({ first, last }) => first <= chosen && chosen <= last);
  const peak = chosen === data.peakStep ? ", the peak" : "";
  find("h2").textContent = `${size(totals[chosen])} live at ${data.steps[chosen]} (step ${chosen}${peak})`;
  find("tbody").replaceChildren();
  for (const buffer of live.slice(0, MOST_ROWS)) {
    const row = find("tbody").insertRow();
    row.insertCell().append(swatch(layerOf(buffer).colour), size(buffer.bytes));
    const [shape, role, instruction, scope, source] = buffer.cells.map((cell) => cell ?? "");
    for (const text of [shape, role, instruction, scope]) {
      Object.assign(row.insertCell(), { textContent: keepEnd(text, MOST_LETTERS), title: text });
    }
    Object.assign(row.insertCell(), { title: `${source}\n${lines.get(source) ?? ""}` }).append(fileAndLine(source), codeAt(source));
  }
  const rest = live.slice(MOST_ROWS);
  find("#rest").textContent = rest.length ? `and ${rest.length} more, ${size(rest.reduce((sum, each) => sum + each.bytes, 0))}` : "";
  draw();
}

document.title = find("h1").textContent = `Memory of ${data.module}${data.device ? ` on ${data.device}` : ""}`;
if (data.verdict) Object.assign(find("#verdict"), { textContent: `It ${data.verdict}`, className: data.fits ? "fits" : "exceeds" });
find("#summary").textContent = `XLA allocates ${size(data.allocated)} on each device. Live buffers by ${data.by}; click a point to list them.`;
for (const { key, colour } of layers.filter((layer) => layer !== OTHER || areas.size > COLOURS.length)) {
  const item = Object.assign(document.createElement("li"), { title: key });
  item.append(swatch(colour), lines.has(key) ? fileAndLine(key) : keepEnd(key, 90), codeAt(key));
  find("#legend").append(item);
}
canvas.addEventListener("click", (event) => choose(stepAt(event.offsetX - MARGIN.left)));
canvas.addEventListener("keydown", ({ key }) => choose(chosen + ({ ArrowLeft: -1, ArrowRight: 1 }[key] ?? 0)));
addEventListener("resize", draw);
choose(chosen);
