//! The custom calls through which XLA runs cuDNN's attention.
//!
//! Arrays have the dimensions batch, sequence, head and feature. A bias has batch, head, query and
//! key, of which the first two may have size 1.

use serde_json::{Value as Json, json};

use crate::hlo::*;

/// By whether it goes backward, and whether it takes a bias.
pub(super) const TARGETS: [[&str; 2]; 2] = [
    ["__cudnn$fmhaSoftmax", "__cudnn$fmhaScaleBiasSoftmax"],
    [
        "__cudnn$fmhaSoftmaxBackward",
        "__cudnn$fmhaScaleBiasSoftmaxBackward",
    ],
];

pub(super) fn takes(element: ElementType) -> bool {
    matches!(element, ElementType::BF16 | ElementType::F16)
}

/// Whether cuDNN has a kernel for so many batches or heads, of this size. Before Hopper, it has
/// none for more than 128 features.
pub(super) fn fits(count: i64, features: i64) -> bool {
    count < 1 << 16 && (8..=256).contains(&features) && features % 8 == 0
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mask {
    None,
    /// A query sees its own key and those before it, `window` in all.
    Causal {
        window: Option<i64>,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub query: InstrId,
    pub key: InstrId,
    pub value: InstrId,
    pub bias: Option<InstrId>,
    pub scale: f64,
    pub mask: Mask,
}

/// What the backward call needs of the forward one.
#[derive(Clone, Copy)]
pub(super) struct Saved {
    pub output: InstrId,
    /// The logarithm of each row's sum, by batch, head and query.
    pub log_sums: InstrId,
}

impl Call {
    /// The output, and the rows' logarithmic sums if they are wanted.
    pub fn forward(self, into: &mut Computation, saves: bool) -> (InstrId, Option<InstrId>) {
        let [batch, heads, queries, _] = self.scores(into);
        let mut results = vec![heads_first(&into[self.query].shape)];
        results.extend(saves.then(|| Shape::array(ElementType::F32, [batch, heads, queries])));
        let operands = [self.query, self.key, self.value]
            .into_iter()
            .chain(self.bias);
        let call = self.add(into, false, operands.collect(), results);
        (
            result(into, call, 0),
            saves.then(|| into.add_element(call, 1)),
        )
    }

    /// The gradients of the query, the key and the value, and then of the bias if that is wanted.
    pub fn backward(
        self,
        into: &mut Computation,
        saved: Saved,
        output_gradient: InstrId,
        wants_bias: bool,
    ) -> Vec<InstrId> {
        let mut operands = vec![self.query, self.key, self.value];
        let mut results: Vec<_> =
            (operands.iter().map(|&id| heads_first(&into[id].shape))).collect();
        if wants_bias {
            results.extend(self.bias.map(|id| into[id].shape.with_default_layout()));
        }
        operands.extend([saved.log_sums, output_gradient]);
        operands.extend(self.bias.into_iter().chain([saved.output]));
        let call = self.add(into, true, operands, results);
        let mut gradients: Vec<_> = (0..3).map(|index| result(into, call, index)).collect();
        gradients.extend(wants_bias.then(|| into.add_element(call, 3)));
        gradients
    }

    fn scores(self, computation: &Computation) -> [i64; 4] {
        let [query, key] = [self.query, self.key].map(|id| computation[id].shape.dimensions());
        [query[0], query[2], query[1], key[1]]
    }

    fn add(
        self,
        into: &mut Computation,
        is_backward: bool,
        operands: Vec<InstrId>,
        mut results: Vec<Shape>,
    ) -> InstrId {
        // XLA sizes the workspace.
        results.push(Shape::array(ElementType::U8, [0]));
        let layouts = operands
            .iter()
            .map(|&id| into[id].shape.with_default_layout());
        let target = TARGETS[usize::from(is_backward)][usize::from(self.bias.is_some())];
        let config = self.config(into, is_backward).to_string();
        let call = Instruction::new(Opcode::CustomCall, Shape::tuple(results), operands.clone())
            .with(attr::CUSTOM_CALL_TARGET, target)
            .with(attr::API_VERSION, ApiVersion::StatusReturning)
            .with(
                attr::OPERAND_LAYOUT_CONSTRAINTS,
                LayoutConstraints(layouts.collect()),
            )
            .with(attr::BACKEND_CONFIG, config.into_bytes());
        into.add(call)
    }

    /// A `GpuBackendConfig`.
    fn config(self, computation: &Computation, is_backward: bool) -> Json {
        let (mask, window) = match self.mask {
            Mask::None => ("NO_MASK", None),
            Mask::Causal { window } => ("CAUSAL", window),
        };
        let element = computation[self.query].shape.element_type();
        let mut config = json!({
            "algorithm": {
                "math_type": "TENSOR_OP_MATH",
                "tuning_knobs": {"17": "1", "24": "0"},
                "workspace_size": "0",
            },
            "fmha_scale": self.scale,
            "intermediate_tensor_shape": {
                "element_type": element.name().to_uppercase(),
                "dimensions": self.scores(computation).map(|size| size.to_string()),
                "layout": {"minor_to_major": ["3", "2", "1", "0"]},
                "is_dynamic_dimension": [false, false, false, false],
            },
            "is_flash_attention": true,
            "mask_type": mask,
            "sliding_window_length": window.unwrap_or(0),
            "max_seg_per_batch": 1,
        });
        // Each product's contracted dimensions, and the head dimension of its left operand.
        let products: &[_] = match is_backward {
            false => &[("bmm1", "3", "3", "2"), ("bmm2", "3", "1", "1")],
            true => &[
                ("bmm1_grad_gemm1", "2", "1", "1"),
                ("bmm1_grad_gemm2", "3", "1", "1"),
                ("bmm2_grad_gemm1", "2", "1", "1"),
                ("bmm2_grad_gemm2", "3", "3", "2"),
            ],
        };
        for (name, lhs, rhs, heads) in products {
            config[format!("{name}_dot_dimension_numbers")] = json!({
                "lhs_contracting_dimensions": [lhs],
                "rhs_contracting_dimensions": [rhs],
                "lhs_batch_dimensions": ["0", heads],
                "rhs_batch_dimensions": ["0", "2"],
            });
        }
        json!({"cudnn_fmha_backend_config": config})
    }
}

/// A result names its heads before its sequence, and has them in memory as the operands do.
fn heads_first(shape: &Shape) -> Shape {
    (shape.with_axes(&[0, 2, 1, 3])).with_layout(Some(Layout::new([3, 1, 2, 0])))
}

fn result(into: &mut Computation, call: InstrId, index: usize) -> InstrId {
    let element = into.add_element(call, index);
    into.add_transpose(element, vec![0, 2, 1, 3])
}
