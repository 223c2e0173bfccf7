// Places a computation's nodes in rows, each below its operands. Nodes arrive in that order.

const NODE_HEIGHT = 52, ROW_HEIGHT = 92, GAP = 18, LETTER_WIDTH = 6.8, SWEEPS = 8;
// An edge over more rows than this goes straight, behind whatever is in its way.
const MOST_ROUTED_ROWS = 6;

function layOut(computation) {
  if (computation.bounds) return;
  const { nodes } = computation;
  for (const node of nodes) {
    node.inputs = [...node.operands, ...node.waits].map((index) => nodes[index]);
    node.users = [];
    node.width = 20 + LETTER_WIDTH * Math.max(...node.labels.map((label) => label.length));
    node.row = node.inputs.reduce((row, input) => Math.max(row, input.row + 1), 0);
    for (const input of new Set(node.inputs)) input.users.push(node);
  }
  // Parameters and constants sink to where they are first needed.
  for (const node of [...nodes].reverse()) {
    if (node.users.length >= 1 && node.inputs.length <= 1 + node.users.length) {
      node.row = node.users.reduce((row, user) => Math.min(row, user.row - 1), Infinity);
    }
  }
  const rows = [];
  const place = (box) => {
    (rows[box.row] ??= []).push(box);
    return Object.assign(box, { x: 0, y: box.row * ROW_HEIGHT, links: [] });
  };
  for (const node of nodes) {
    place(node);
    // An edge keeps a gap for itself in each row that it crosses.
    node.edges = node.inputs.map((input, position) => {
      const port = node.width * ((position + 1) / (node.inputs.length + 1) - 0.5), span = node.row - input.row;
      const gaps = Array.from({ length: span > MOST_ROUTED_ROWS ? 0 : span - 1 }, (_, step) => place({ row: input.row + step + 1, width: 0 }));
      [input, ...gaps].forEach((upper, step) => {
        const lower = gaps[step] ?? node, shift = lower === node ? port : 0;
        upper.links.push({ other: lower, shift });
        lower.links.push({ other: upper, shift: -shift });
      });
      return { input, gaps, port, isWait: position >= node.operands.length, isLong: span > MOST_ROUTED_ROWS };
    });
  }
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    const isDown = sweep % 2 === 1;
    // At first only the rows that were just placed have a say.
    const counts = (box, other) => sweep > 1 || other.row < box.row === isDown;
    (isDown ? rows : [...rows].reverse()).forEach((row) => row && spread(row, counts));
  }
  computation.bounds = nodes.reduce(
    ({ left, right, top, bottom }, { x, y, width }) => ({
      left: Math.min(left, x - width / 2),
      right: Math.max(right, x + width / 2),
      top: Math.min(top, y - NODE_HEIGHT / 2),
      bottom: Math.max(bottom, y + NODE_HEIGHT / 2),
    }),
    { left: Infinity, right: -Infinity, top: Infinity, bottom: -Infinity },
  );
}

// Moves a row's nodes as near to their neighbours as they can get without overlapping.
function spread(row, counts) {
  for (const node of row) {
    let sum = 0, weights = 0;
    for (const { other, shift } of node.links) {
      const weight = counts(node, other) ? 1 / (other.row - node.row) ** 2 : 0;
      sum += (other.x + shift) * weight;
      weights += weight;
    }
    if (weights > 0) node.x = sum / weights;
  }
  row.sort((a, b) => a.x - b.x);
  // Nodes that would overlap join into a block, which sits at the mean of their wishes.
  const blocks = [];
  let edge = 0;
  const offsets = row.map((node) => (edge += node.width + GAP) - (node.width + GAP) / 2);
  row.forEach((node, index) => {
    const block = { sum: node.x - offsets[index], count: 1 };
    while (blocks.length && blocks.at(-1).sum / blocks.at(-1).count > block.sum / block.count) {
      const before = blocks.pop();
      block.sum += before.sum;
      block.count += before.count;
    }
    blocks.push(block);
  });
  let index = 0;
  for (const { sum, count } of blocks) {
    for (const end = index + count; index < end; index++) row[index].x = sum / count + offsets[index];
  }
}
