//! The convolutions that XLA's CPU compiler has no fast kernel for.
//!
//! Assumes only that rounding may differ. XLA's own gradient of a grouped kernel lets a NaN reach
//! other groups, and these forms do not.

use super::Sites;
use super::emit::{accumulator, positions};
use super::loops::add_counted_loop;
use super::sites::{each_computation, replace_each};
use crate::hlo::{
    Computation, DimLabels, InstrId, Instruction, Module, Opcode, PaddingDimension, Shape,
    SliceDimension, WindowDimension, attr, inverse_permutation,
};
use crate::passes::pattern::Node;
use crate::passes::rewrites::cost::flops;

/// Each position in a kernel becomes instructions of its own.
const MOST_TAPS: i64 = 49;
/// What the CPU does in a convolution that it has no kernel for, in operations a second.
const SLOW_RATE: f64 = 3e9;

/// A convolution whose operands have their axes in the order that the CPU's kernels take.
struct Canonical {
    /// Batch, space, features.
    input: InstrId,
    /// Space, input features, output features.
    kernel: InstrId,
    window: Vec<WindowDimension>,
    /// Of the result, in the order of the input.
    sizes: Vec<i64>,
}

fn axis_orders(labels: &DimLabels) -> [Vec<i64>; 3] {
    [
        [
            &[labels.input_batch],
            &labels.input_spatial[..],
            &[labels.input_feature],
        ]
        .concat(),
        [
            &labels.kernel_spatial[..],
            &[labels.kernel_input_feature, labels.kernel_output_feature],
        ]
        .concat(),
        [
            &[labels.output_batch],
            &labels.output_spatial[..],
            &[labels.output_feature],
        ]
        .concat(),
    ]
}

/// Computes a convolution through `canonical`, which gives its result with the axes in that order.
fn through_canonical(
    out: &mut Computation,
    id: InstrId,
    canonical: impl FnOnce(&mut Computation, Canonical) -> InstrId,
) -> Option<InstrId> {
    let old = out[id].clone();
    let [input, kernel, result] = axis_orders(old.dim_labels()?);
    let parts = Canonical {
        input: out.add_transpose(old.operands[0], input),
        kernel: out.add_transpose(old.operands[1], kernel),
        window: old.window().to_vec(),
        sizes: old.shape.with_axes(&result).dimensions().to_vec(),
    };
    let value = canonical(out, parts);
    let value = out.add_convert(value, old.shape.element_type());
    Some(out.add_transpose(value, inverse_permutation(&result)))
}

fn plain(computation: &Computation, id: InstrId) -> Option<Node<'_>> {
    let node = Node::new(computation, id).of(Opcode::Convolution)?;
    let is_usual = |at: usize| node.operand(at).shape.element_count() > 0;
    let fits =
        node.operands.len() == 2 && is_usual(0) && is_usual(1) && node.shape.element_count() > 0;
    (fits && node.shape.element_type().is_float()).then_some(node)
}

/// XLA puts the axes of a convolution in order only in the entry computation.
pub(super) fn order_axes(module: &mut Module, sites: &mut Sites) -> bool {
    let entry = module.entry_id();
    each_computation(module, |_, within, computation| {
        within != entry
            && replace_each(computation, |out, id| {
                let node = plain(out, id)?;
                if axis_orders(node.dim_labels()?)
                    .iter()
                    .all(|order| order.is_sorted())
                {
                    return None;
                }
                let message = "A convolution in a loop or a branch has its axes in an order for \
                               which the CPU has no kernel";
                let advice = "unroll the loop, as in `lax.scan(..., unroll=True)`, or write it as \
                              a Python loop";
                sites.note(within, &node, flops(node) / SLOW_RATE, message, advice);
                let mut new = Instruction::clone(&node);
                through_canonical(out, id, |out, parts| {
                    let space = parts.window.len() as i64;
                    let labels = DimLabels {
                        input_batch: 0,
                        input_spatial: (1..=space).collect(),
                        input_feature: space + 1,
                        kernel_spatial: (0..space).collect(),
                        kernel_input_feature: space,
                        kernel_output_feature: space + 1,
                        output_batch: 0,
                        output_spatial: (1..=space).collect(),
                        output_feature: space + 1,
                    };
                    new.set(attr::DIM_LABELS, labels);
                    new.shape = Shape::array(new.shape.element_type(), parts.sizes);
                    out.copied(&new, [parts.input, parts.kernel])
                })
            })
    })
}

/// A convolution with a group for each feature becomes a sum of shifted products, and so does its
/// input's gradient. Its kernel's gradient, which has a group for each batch element, becomes a sum
/// for each position in the kernel.
pub(super) fn expand_depthwise(module: &mut Module, sites: &mut Sites) -> bool {
    each_computation(module, |module, within, computation| {
        replace_each(computation, |out, id| {
            let node = plain(out, id)?;
            let labels = node.dim_labels()?;
            let size = |axis: i64| node.operand(0).sizes()[axis as usize];
            // With a single group, only few outputs leave the usual kernel nothing to vectorize.
            let is_thin = node.sizes()[labels.output_feature as usize] <= 4;
            let is_each = |groups: i64, axis: i64| groups == size(axis) && (groups > 1 || is_thin);
            let (features, batches) = (node.feature_group_count(), node.batch_group_count());
            let taps: i64 = node.window().iter().map(|each| each.size).product();
            let places: i64 = labels
                .output_spatial
                .iter()
                .map(|&axis| node.sizes()[axis as usize])
                .product();
            let is_depthwise =
                batches == 1 && is_each(features, labels.input_feature) && taps <= MOST_TAPS;
            let is_gradient = !is_depthwise
                && features == 1
                && is_each(batches, labels.input_batch)
                && places <= MOST_TAPS;
            if !(is_depthwise || is_gradient && !sites.keeps_nans) || node.window().is_empty() {
                return None;
            }
            let message = "The CPU has no fast kernel for a convolution of each feature by \
                           itself, or for its gradients";
            let advice = "write it as shifted products: `sum(padded[:, i : i + h, j : j + w] * \
                          kernel[i, j, 0] for i in range(3) for j in range(3))`";
            sites
                .note(within, &node, flops(node) / SLOW_RATE, message, advice)
                .moves_nans = is_gradient;
            let element = accumulator(node.shape.element_type());
            through_canonical(out, id, |out, mut parts| {
                parts.input = out.add_convert(parts.input, element);
                parts.kernel = out.add_convert(parts.kernel, element);
                parts.make_plain(out);
                match is_gradient {
                    true => parts.sums_by_position(module, out),
                    false => parts.shifted_products(out),
                }
            })
        })
    })
}

/// XLA would compute the kernel's gradient for every pair of groups, and keep the diagonal.
pub(super) fn split_groups(module: &mut Module, sites: &mut Sites) -> bool {
    const MOST_GROUPS: i64 = 64;
    each_computation(module, |_, within, computation| {
        replace_each(computation, |out, id| {
            let node = plain(out, id)?;
            let (labels, groups) = (node.dim_labels()?.clone(), node.batch_group_count());
            let batch = node.operand(0).sizes()[labels.input_batch as usize];
            if !(2..=MOST_GROUPS).contains(&groups) || batch == groups || sites.keeps_nans {
                return None;
            }
            let message = "The CPU has no fast kernel for the gradient of a grouped convolution";
            let advice = "convolve each group by itself, and concatenate the results";
            sites
                .note(within, &node, flops(node) / SLOW_RATE, message, advice)
                .moves_nans = true;
            let mut part = Instruction::clone(&node).with(attr::BATCH_GROUP_COUNT, 1);
            let (operands, mut sizes) = (part.operands.clone(), out.sizes(id));
            sizes[labels.output_feature as usize] /= groups;
            part.shape = Shape::array(part.shape.element_type(), sizes);
            let convolve = |group: i64| {
                let sides = [
                    (operands[0], labels.input_batch),
                    (operands[1], labels.kernel_output_feature),
                ];
                let sides = sides.map(|(side, axis)| {
                    let size = out.sizes(side)[axis as usize] / groups;
                    out.sliced(side, axis as usize, group * size..(group + 1) * size)
                });
                out.copied(&part, sides)
            };
            let parts: Vec<InstrId> = (0..groups).map(convolve).collect();
            Some(out.joined(&parts, labels.output_feature as usize))
        })
    })
}

impl Canonical {
    /// Writes out the window's padding, holes and reversal.
    fn make_plain(&mut self, out: &mut Computation) {
        let mut padding = vec![PaddingDimension::default(); self.sizes.len()];
        for (axis, window) in self.window.iter().enumerate() {
            padding[1 + axis] = PaddingDimension {
                low: window.padding_low,
                high: window.padding_high,
                interior: window.base_dilation - 1,
            };
            if window.reversed {
                self.kernel = out.reversed(self.kernel, axis);
            }
        }
        let zero = out.add_filled(&Shape::scalar(out.element(self.input)), 0.0);
        self.input = out.add_pad(self.input, zero, padding);
    }

    /// A block of the input. `along` gives the start, the number of elements and their distance.
    fn block(
        &self,
        out: &mut Computation,
        input: InstrId,
        along: impl Fn(usize, &WindowDimension) -> [i64; 3],
    ) -> InstrId {
        let whole = |limit| SliceDimension {
            start: 0,
            limit,
            stride: 1,
        };
        let mut bounds: Vec<_> = out.sizes(input).into_iter().map(whole).collect();
        for (axis, window) in self.window.iter().enumerate() {
            let [start, count, stride] = along(axis, window);
            bounds[1 + axis] = SliceDimension {
                start,
                limit: start + (count - 1) * stride + 1,
                stride,
            };
        }
        out.strided(input, bounds)
    }

    /// Repeats each feature for the outputs of its group.
    fn with_outputs(&self, out: &mut Computation, input: InstrId) -> InstrId {
        let mut sizes = out.sizes(input);
        let last = sizes.len() - 1;
        let repeated = [&sizes[..], &[self.sizes[last] / sizes[last]]].concat();
        sizes[last] = self.sizes[last];
        if repeated[last + 1] == 1 {
            return input;
        }
        let repeated = out.spread(input, &repeated, &Vec::from_iter(0..=last as i64));
        out.reshaped(repeated, &sizes)
    }

    fn shifted_products(&self, out: &mut Computation) -> InstrId {
        let last = self.sizes.len() - 1;
        let input = self.with_outputs(out, self.input);
        // Fusion would compute the input anew for each shift.
        let input = out.behind_barrier(input);
        let taps = positions(&out.sizes(self.kernel)[..last - 1]);
        let kernel = out.reshaped(self.kernel, &[taps.len() as i64, self.sizes[last]]);
        let product = |(row, tap): (i64, Vec<i64>)| {
            let shifted = self.block(out, input, |axis, window| {
                [
                    tap[axis] * window.window_dilation,
                    self.sizes[1 + axis],
                    window.stride,
                ]
            });
            let weights = out.sliced(kernel, 0, row..row + 1);
            let weights = out.reshaped(weights, &[self.sizes[last]]);
            let weights = out.spread(weights, &self.sizes, &[last as i64]);
            out.add_elementwise(Opcode::Multiply, &[shifted, weights])
        };
        let products: Vec<InstrId> = (0..).zip(taps).map(product).collect();
        let sum = out.folded(Opcode::Add, &products);
        out.behind_barrier(sum)
    }

    /// The kernel's gradient. Sums over whole arrays would each store their products first, so a
    /// loop adds up one row of the image at a time.
    fn sums_by_position(mut self, module: &mut Module, out: &mut Computation) -> InstrId {
        let (result, mut last) = (self.sizes.clone(), self.sizes.len() - 1);
        // Both get the axes of the convolution whose gradient this is.
        let mut order: Vec<i64> = (0..=last as i64).collect();
        order.swap(0, last);
        let input = out.add_transpose(self.input, order);
        let input = self.with_outputs(out, input);
        let mut arrays = [input, out.with_axis_moved(self.kernel, last - 1, 0)];
        if self.window.len() < 2 {
            let with_row = |sizes: &[i64]| [&[sizes[0], 1], &sizes[1..]].concat();
            arrays = arrays.map(|each| out.reshaped(each, &with_row(&out.sizes(each))));
            self.window.insert(0, WindowDimension::of_size(1));
            (self.sizes, last) = (with_row(&self.sizes), last + 1);
        }
        let (rows, kernel_rows) = (self.window[0], self.sizes[1]);
        let [mut input_sizes, mut row_sizes] = arrays.map(|each| out.sizes(each));
        let trips = row_sizes[0] * rows.size;
        input_sizes[..2].copy_from_slice(&[1, (kernel_rows - 1) * rows.stride + 1]);
        row_sizes[..2].fill(1);
        let sum_sizes = [&[1, kernel_rows], &row_sizes[2..]].concat();
        let columns = positions(&self.sizes[2..last]);
        let zeros = out.add_filled(&Shape::array(out.element(input), sum_sizes.clone()), 0.0);
        let state = [&arrays[..], &vec![zeros; columns.len()]].concat();
        let sums = add_counted_loop(module, out, (trips, &state), |body, number, state| {
            let image = body.with_number(Opcode::Divide, number, rows.size);
            let row = body.with_number(Opcode::Remainder, number, rows.size);
            let input_row = body.with_number(Opcode::Multiply, row, rows.window_dilation);
            let input = body.read_at(state[0], &[(0, image), (1, input_row)], &input_sizes);
            let gradient = body.read_at(state[1], &[(0, image), (1, row)], &row_sizes);
            let gradient = body.stretched(gradient, &sum_sizes);
            let mut next = state.to_vec();
            for (sum, column) in next[2..].iter_mut().zip(&columns) {
                let block = self.block(body, input, |axis, window| match axis {
                    0 => [0, kernel_rows, window.stride],
                    _ => [
                        column[axis - 1] * window.stride,
                        window.size,
                        window.window_dilation,
                    ],
                });
                let products = body.add_elementwise(Opcode::Multiply, &[block, gradient]);
                *sum = body.add_elementwise(Opcode::Add, &[*sum, products]);
            }
            next
        });
        let all = out.joined(&sums[2..], 0);
        let all = out.summed(module, all, &Vec::from_iter(2..last as i64));
        let all = out.with_axis_moved(all, 1, 0);
        out.reshaped(all, &result)
    }
}
