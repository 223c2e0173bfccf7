// Folds the module's steps into a tree of scopes, and makes of a scope what layOut takes: a graph of its parts.

// With more instructions than this of its own, a scope folds them by source line.
const MOST_LOOSE = 8, MOST_ON_FIRST_VIEW = 40;

function amount(value, base, units) {
  const power = Math.min(units.length - 1, Math.max(0, Math.floor(Math.log(value) / Math.log(base))));
  return `${+(value / base ** power).toPrecision(3)} ${units[power]}`;
}

const showBytes = (bytes) => amount(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const showFlops = (flops) => amount(flops, 1000, ["flops", "kflops", "Mflops", "Gflops", "Tflops", "Pflops"]);
const showMs = (ms) => amount(ms * 1000, 1000, ["µs", "ms", "s"]);
const sumOf = (steps, key) => steps.reduce((sum, step) => sum + step[key], 0);

// The tree's root. Time is the measure where there is a profile, and else memory.
function foldScopes(module) {
  const { steps } = module, measure = steps.some((step) => step.ms > 0) ? "ms" : "bytes";
  const scope = (name, parent) => ({ name, parent, steps: [], loose: [], parts: new Map(), measure });
  const partOf = (parent, name) => parent.parts.get(name) ?? parent.parts.set(name, scope(name, parent)).get(name);
  const root = scope(module.name);
  steps.forEach((step, index) => {
    Object.assign(step, { index, inputs: step.inputs.map((input) => steps[input]) });
    step.node = module.computations[step.computation].nodes[step.place];
    const path = step.scopes.reduce((path, name) => [...path, partOf(path.at(-1), name)], [root]);
    for (const each of path) each.steps.push(step);
    path.at(-1).loose.push(step);
  });
  const finish = (each) => {
    const lines = new Set(each.loose.map((step) => step.source));
    if (!each.isLine && each.loose.length > MOST_LOOSE && (each.parts.size > 0 || lines.size > 1)) {
      for (const step of each.loose.splice(0)) {
        const line = partOf(each, step.source ?? "(no line)");
        Object.assign(line, { isLine: true, name: line.name.split("/").at(-1) });
        line.steps.push(step);
        line.loose.push(step);
      }
    }
    each.weight = sumOf(each.steps, measure);
    each.share = each.weight / (root.weight || 1);
    each.parts.forEach(finish);
  };
  finish(root);
  return root;
}

function weightText({ measure, weight, share }) {
  return `${(measure === "ms" ? showMs : showBytes)(weight)}, ${Math.round(100 * share)}%`;
}

// A scope that holds most of the weight says little, so its parts take its place.
function partsToShow(scope) {
  let parts = [...scope.parts.values()], loose = scope.loose;
  for (;;) {
    const main = parts.find((part) => part.weight > scope.weight / 2 && part.parts.size > 0);
    if (!main || (scope.parent && parts.length > 1)) break;
    if (parts.length > 1 && parts.length + main.parts.size + main.loose.length > MOST_ON_FIRST_VIEW) break;
    parts = parts.flatMap((part) => (part === main ? [...main.parts.values()] : part));
    loose = [...loose, ...main.loose];
  }
  return { parts, loose };
}

function graphOfScope(scope) {
  if (scope.graph) return scope.graph;
  const { parts, loose } = partsToShow(scope), graph = { name: scope.name, scope };
  const nodeOfPart = (part) => ({
    name: part.name,
    scope: part,
    steps: part.steps,
    labels: [weightText(part), part.name.slice(-44), `${showFlops(sumOf(part.steps, "flops"))}, ${part.steps.length} ops`],
    text: describeScope(part),
    weight: part.weight,
    // Made when it is opened.
    get callees() { return [graphOfScope(part)]; },
    isStack: true,
  });
  const nodeOfStep = (step) => {
    const { name, labels, text, callees, colour } = step.node;
    return { name, labels, text, callees, colour, isStack: callees.length > 0, source: step.source, steps: [step], original: step.node };
  };
  const nodes = [...parts.map(nodeOfPart), ...loose.map(nodeOfStep)];
  const most = nodes.reduce((most, node) => Math.max(most, node.weight ?? 0), 0), owners = new Map();
  for (const node of nodes) {
    node.colour ??= `hsl(${scope.measure === "ms" ? 8 : 207} 90% ${98 - 18 * (node.weight / (most || 1))}%)`;
    for (const step of node.steps) owners.set(step, node);
  }
  linkInOrder(nodes, owners);
  nodes.forEach((node) => (node.computation = graph));
  return (scope.graph = Object.assign(graph, { nodes, root: nodes.length - 1 }));
}

// Sorts the nodes so that each comes after its inputs. A layer holds its backward pass too, whose edges run the other
// way, so they count only from or to what has no forward pass.
function linkInOrder(nodes, owners) {
  for (const node of nodes) {
    node.hasForward = node.steps.some((step) => !step.backward);
    // The middle step, since a compiler moves the odd one far ahead.
    const own = node.steps.filter((step) => !step.backward || !node.hasForward);
    node.place = node.name === "(arguments)" ? -1 : own[own.length >> 1].index;
  }
  nodes.sort((a, b) => a.place - b.place).forEach((node, place) => (node.place = place));
  const above = [];
  for (const node of nodes) {
    const inputs = new Set();
    for (const step of node.steps) {
      for (const input of step.inputs) {
        const owner = owners.get(input), isGradient = step.backward && node.hasForward;
        if (owner && owner.place < node.place && !isGradient) inputs.add(owner.place);
      }
    }
    // Every layer feeds the optimizer. Between scopes, an edge that a longer path implies is left out.
    const isImplied = (input) => node.scope && [...inputs].some((other) => above[other].has(input));
    Object.assign(node, { operands: [...inputs].filter((input) => !isImplied(input)), waits: [] });
    above.push(new Set(node.scope ? [...inputs].flatMap((input) => [input, ...above[input]]) : []));
  }
}

function describeScope(scope) {
  const path = [], { steps, measure } = scope, show = measure === "ms" ? showMs : showBytes;
  for (let each = scope; each.parent; each = each.parent) path.unshift(each.name);
  const backward = sumOf(steps.filter((step) => step.backward), measure), byLine = new Map();
  for (const step of steps) if (step.source) byLine.set(step.source, (byLine.get(step.source) ?? 0) + step[measure]);
  const lines = [...byLine].sort((a, b) => b[1] - a[1]).slice(0, 5);
  return [
    path.join("/"),
    "",
    ...(measure === "ms" ? [`time    ${weightText(scope)}`] : []),
    `arrays  ${showBytes(sumOf(steps, "bytes"))}`,
    `work    ${showFlops(sumOf(steps, "flops"))}`,
    ...(backward > 0 ? [`the backward pass has ${show(backward)}`] : []),
    "",
    ...lines.map(([line, weight]) => `${show(weight).padStart(9)}  ${line.split("/").at(-1)}`),
  ].join("\n").trim();
}
