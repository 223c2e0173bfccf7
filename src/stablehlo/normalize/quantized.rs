//! Quantized tensors, as StableHLO's specification defines them: they hold their integers, and an
//! op dequantizes, computes in floating point, and quantizes.

use rustc_hash::FxHashMap;

use super::builder::{self, Builder};
use crate::stablehlo::tree::{MlirAttr, MlirModule, Op, TensorType, Type, ValueId};
use crate::support::error::{Error, Result};

const PREFIX: &str = "!quant.";

/// Ops that move elements or hand them to a region, and so work on the integers.
const MOVERS: &str = "all_gather all_reduce all_to_all bitcast_convert broadcast broadcast_in_dim \
                      case collective_broadcast collective_permute composite concatenate \
                      custom_call dynamic_slice dynamic_update_slice func.call func.return gather \
                      get_dimension_size get_tuple_element if infeed map optimization_barrier \
                      outfeed pad recv reduce reduce_scatter reduce_window reshape return reverse \
                      scatter select_and_scatter send slice sort transpose tuple while";

#[derive(Clone, PartialEq)]
struct Quantized {
    storage: String,
    range: [i64; 2],
    expressed: String,
    /// With one, there is a scale and a zero point for each index along it.
    axis: Option<i64>,
    scales: Vec<f64>,
    zero_points: Vec<i64>,
}

impl Quantized {
    /// Reads `!quant.uniform<i8<-127:127>:f32:0, {0.5:3, 2.0}>`, with or without its range and
    /// axis.
    fn parse(element: &str) -> Option<Self> {
        let text = element.replace(' ', "");
        let inside = text.strip_prefix("!quant.uniform<")?.strip_suffix('>')?;
        let (head, parameters) = inside.split_once(',')?;
        let (storage, rest) = head.split_at(head.find(['<', ':'])?);
        let is_unsigned = storage.starts_with('u');
        let bits: u32 = storage.trim_start_matches(['s', 'u', 'i']).parse().ok()?;
        if bits > 32 {
            return None;
        }
        let count = 1i64 << bits;
        let (range, rest) = match rest.strip_prefix('<').and_then(|rest| rest.split_once('>')) {
            Some((range, rest)) => {
                let (min, max) = range.split_once(':')?;
                ([min.parse().ok()?, max.parse().ok()?], rest)
            }
            None if is_unsigned => ([0, count - 1], rest),
            None => ([-count / 2, count / 2 - 1], rest),
        };
        let (expressed, axis) = match rest.strip_prefix(':')?.split_once(':') {
            Some((expressed, axis)) => (expressed, Some(axis.parse().ok()?)),
            None => (&rest[1..], None),
        };
        let pair = |pair: &str| {
            let (scale, zero_point) = pair.split_once(':').unwrap_or((pair, "0"));
            Some((scale.parse::<f64>().ok()?, zero_point.parse::<i64>().ok()?))
        };
        let pairs = parameters.trim_matches(['{', '}']).split(',');
        let (scales, zero_points) = pairs.map(pair).collect::<Option<_>>()?;
        Some(Self {
            storage: format!("{}i{bits}", if is_unsigned { "u" } else { "" }),
            range,
            expressed: expressed.to_owned(),
            axis,
            scales,
            zero_points,
        })
    }

    /// The type of the constant that holds its scales or zero points, for a tensor of `dims`.
    fn parameter_type(&self, dims: &[i64], element: &str) -> TensorType {
        match self.axis {
            Some(_) => TensorType::new([self.scales.len() as i64], element),
            None => TensorType::new(dims, element),
        }
    }

    fn spread(&self, builder: &mut Builder, parameter: ValueId, dims: &[i64]) -> Option<ValueId> {
        let Some(axis) = self.axis else {
            return Some(parameter);
        };
        let ty = TensorType::new(dims, &builder.tensor(parameter)?.element);
        let attrs = [("broadcast_dimensions", MlirAttr::array([axis]))];
        Some(builder.add("broadcast_in_dim", &[parameter], ty, attrs))
    }

    fn floats(&self, builder: &mut Builder, values: &[f64], dims: &[i64]) -> Option<ValueId> {
        let constant = builder.floats(self.parameter_type(dims, &self.expressed), values)?;
        self.spread(builder, constant, dims)
    }

    fn dequantize(&self, builder: &mut Builder, stored: ValueId) -> Option<ValueId> {
        let dims = builder.tensor(stored)?.dims;
        let wide = if self.storage.ends_with("32") {
            "i64"
        } else {
            "i32"
        };
        let zero_points = builder.integers(self.parameter_type(&dims, wide), &self.zero_points);
        let zero_points = self.spread(builder, zero_points, &dims)?;
        let scales = self.floats(builder, &self.scales, &dims)?;
        let value = builder.convert(stored, wide)?;
        let value = builder.elementwise("subtract", &[value, zero_points])?;
        let value = builder.convert(value, &self.expressed)?;
        let product = builder.elementwise("multiply", &[value, scales])?;
        // No product is this low. But XLA would fuse a bare product with a later sum, and so skip
        // its rounding.
        let floor = -self.scales.iter().copied().fold(0.0, f64::max) * 2f64.powi(34);
        let floor = builder.floats(builder.tensor(product)?, &[floor])?;
        builder.elementwise("maximum", &[product, floor])
    }

    fn quantize(&self, builder: &mut Builder, real: ValueId) -> Option<ValueId> {
        let value = builder.convert(real, &self.expressed)?;
        let ty = builder.tensor(value)?;
        let zero_points: Vec<f64> = self.zero_points.iter().map(|&zero| zero as f64).collect();
        let zero_points = self.floats(builder, &zero_points, &ty.dims)?;
        let scales = self.floats(builder, &self.scales, &ty.dims)?;
        // XLA would multiply by a constant's reciprocal, and so round ties the other way.
        let scales = builder.elementwise("optimization_barrier", &[scales])?;
        let [min, max] = self
            .range
            .map(|end| builder.floats(ty.clone(), &[end as f64]));
        let value = builder.elementwise("divide", &[value, scales])?;
        let value = builder.elementwise("add", &[value, zero_points])?;
        let value = builder.elementwise("clamp", &[min?, value, max?])?;
        let value = builder.elementwise("round_nearest_even", &[value])?;
        builder.convert(value, &self.storage)
    }
}

type Values = FxHashMap<ValueId, Quantized>;

/// The module's shapes must be static. Quantized parameters and results become their integers.
pub fn lower(mut module: MlirModule) -> Result<MlirModule> {
    let mut values = Values::default();
    for (index, ty) in module.types.iter().enumerate() {
        if let Some(tensor) = ty
            .as_tensor()
            .filter(|tensor| tensor.element.starts_with(PREFIX))
        {
            let quantized = Quantized::parse(&tensor.element).ok_or_else(|| {
                Error::input(format!("{ty} is quantized neither per tensor nor per axis"))
            })?;
            values.insert(ValueId(index as u32), quantized);
        }
    }
    if values.is_empty() {
        return Ok(module);
    }
    builder::retype(&mut module, &|ty| {
        let tensor = ty.as_tensor()?;
        let element = Quantized::parse(&tensor.element)?.storage;
        Some(Type::Tensor(TensorType {
            element,
            ..tensor.clone()
        }))
    });
    builder::rewrite(&mut module, &mut |builder: &mut Builder, op: &mut Op| {
        let mut own = op.operands.iter().chain(&op.results);
        if !own.any(|value| values.contains_key(value)) {
            return Ok(None);
        }
        let cannot = op.error("cannot be computed on these quantized types");
        let is_mover = op.name.starts_with("sdy.")
            || MOVERS.split_whitespace().any(|mover| mover == op.kind());
        match op.kind() {
            "constant" => store(builder, op).map(|()| None),
            _ if is_mover => promote(builder, op, &values).map(|()| None),
            _ => compute(builder, op, &mut values).map(Some),
        }
        .ok_or(cannot)
    })?;
    Ok(module)
}

fn store(builder: &Builder, constant: &mut Op) -> Option<()> {
    let ty = builder.tensor(constant.results[0])?;
    for (_, value) in &mut constant.attrs.0 {
        if let MlirAttr::Dense(dense) = value {
            dense.ty = ty.clone();
        }
    }
    Some(())
}

/// A reduction may work in a wider quantized type than its operands have.
fn promote(builder: &mut Builder, op: &mut Op, values: &Values) -> Option<()> {
    const REDUCTIONS: [&str; 6] = [
        "all_reduce",
        "reduce",
        "reduce_scatter",
        "reduce_window",
        "scatter",
        "select_and_scatter",
    ];
    if !REDUCTIONS.contains(&op.kind()) {
        return Some(());
    }
    let is_regular = op.kind().starts_with("reduce");
    for (index, operand) in op.operands.iter_mut().enumerate() {
        let Some(from) = values.get(operand) else {
            continue;
        };
        let to = values.get(&op.results[index % op.results.len()])?;
        if from != to {
            if !is_regular {
                return None;
            }
            let real = from.dequantize(builder, *operand)?;
            *operand = to.quantize(builder, real)?;
        }
    }
    Some(())
}

fn compute(builder: &mut Builder, op: &Op, values: &mut Values) -> Option<Vec<ValueId>> {
    let mut real = op.clone();
    for operand in &mut real.operands {
        if let Some(quantized) = values.get(operand) {
            *operand = quantized.dequantize(builder, *operand)?;
        }
    }
    for result in &mut real.results {
        let mut ty = builder.tensor(*result)?;
        if let Some(quantized) = values.get(result) {
            ty.element.clone_from(&quantized.expressed);
        }
        *result = builder.value(ty);
    }
    // It describes the integers, and floats are compared.
    real.attrs.0.retain(|(name, _)| name != "compare_type");
    if op.kind().starts_with("uniform_") {
        real.name = "stablehlo.convert".to_owned();
    }
    let mut results = real.results.clone();
    builder.ops.push(real);
    for (result, old) in results.iter_mut().zip(&op.results) {
        if let Some(quantized) = values.get(old).cloned() {
            *result = quantized.quantize(builder, *result)?;
            values.insert(*result, quantized);
        }
    }
    Some(results)
}
