//! Puts cuDNN's calls in the place of a site.
//!
//! A row whose scores are all masked or absorbed is weighted by its bias alone, which for most
//! masks means evenly. cuDNN does the same when it is given a query of zeros for that row.

use rustc_hash::FxHashMap;

use super::arrays::Arrays;
use super::axes::{Axis, View, without};
use super::bias::{self, Bias};
use super::call::{Call, Mask, Saved};
use super::site::{Exit, Role, Site};
use crate::hlo::*;

pub(super) fn replace(arrays: &mut Arrays, site: &Site) {
    let root = arrays.computation.root();
    arrays.computation.set_root(root);
    let forward = arrays.on_behalf_of(site.region.scores.id, |arrays| Forward::add(arrays, site));
    let mut backward = None;
    let mut replacements = FxHashMap::default();
    for exit in &site.exits {
        let new = arrays.on_behalf_of(exit.view.id, |arrays| {
            let value = match exit.role {
                Role::Output => forward.output(arrays, exit),
                _ => {
                    let all = backward.get_or_insert_with(|| forward.add_backward(arrays));
                    forward.gradient(arrays, exit, all)
                }
            };
            fit(arrays, &value, exit)
        });
        replacements.insert(exit.view.id, new);
    }
    let computation = &mut *arrays.computation;
    computation.map_uses(|id| replacements.get(&id).copied().unwrap_or(id));
    computation.retain(|id| !replacements.contains_key(&id) && !site.region.members.contains(&id));
    computation.restore_order();
}

/// Scales a result, and gives it the type and the shape of the instruction that it replaces.
fn fit(arrays: &mut Arrays, value: &View, exit: &Exit) -> InstrId {
    let shape = arrays.computation[exit.view.id].shape.clone();
    let mut value = value.clone();
    if exit.factor as f32 != 1.0 {
        value = arrays.convert(&value, ElementType::F32);
        value = arrays.with_number(Opcode::Multiply, &value, exit.factor);
    }
    let value = arrays.convert(&value, shape.element_type());
    let axes: Vec<_> = exit.view.axes.chunks(1).collect();
    let id = arrays.arrange(&value, &axes);
    arrays.computation.add_reshape(id, shape)
}

struct Forward<'a> {
    site: &'a Site,
    call: Call,
    output: InstrId,
    log_sums: Option<InstrId>,
    bias: Option<Bias>,
    bias_axes: Vec<Axis>,
    row_scale: Option<View>,
    /// Scaled, and with no row set to zero.
    query: View,
}

impl Site {
    fn query_groups(&self) -> [&[Axis]; 4] {
        let layout = &self.layout;
        let [query, feature] = [&layout.query, &layout.feature].map(std::slice::from_ref);
        [&layout.batch, query, &layout.heads, feature]
    }

    fn key_groups(&self) -> [&[Axis]; 4] {
        let layout = &self.layout;
        let [key, feature] = [&layout.key, &layout.feature].map(std::slice::from_ref);
        [&layout.batch, key, &layout.key_heads, feature]
    }

    /// A bias spans the whole batch or none of it, and likewise the heads.
    fn bias_groups(&self, bias: &View) -> [&[Axis]; 4] {
        let [batch, query, heads, _] = self.query_groups();
        let gradients = (self.exits.iter()).filter(|exit| exit.role == Role::BiasGradient);
        let views: Vec<_> = gradients.map(|exit| &exit.view).chain([bias]).collect();
        let spans = |group: &[Axis]| views.iter().any(|view| without(group, &view.axes) != group);
        let batch = if spans(batch) { batch } else { &[] };
        let spans_heads = spans(heads) || self.has(Role::BiasGradient);
        let heads = if spans_heads { heads } else { &[] };
        [batch, heads, query, self.key_groups()[1]]
    }
}

impl<'a> Forward<'a> {
    fn add(arrays: &mut Arrays, site: &'a Site) -> Self {
        let bias = site.mask.is_none().then(|| Bias::add(arrays, site));
        let row_scale = &site.logits.row_scale;
        let row_scale = (!row_scale.is_empty()).then(|| bias::product(arrays, row_scale, 1.0));
        let scaled = times(arrays, &site.query, row_scale.as_ref());
        let scaled = arrays.convert(&scaled, site.element);
        let mut query = scaled.clone();
        let (mut bias_operand, mut bias_axes) = (None, Vec::new());
        if let Some(bias) = &bias {
            if let Some(occupied) = &bias.occupied {
                query = arrays.keep(occupied, &query, 0.0);
            }
            if let Some(absorbed) = &bias.absorbed {
                let counts = arrays.map(Opcode::Not, &[absorbed]);
                query = arrays.keep(&counts, &query, 0.0);
            }
            let groups = site.bias_groups(&bias.values);
            bias_operand = Some(arrays.arrange(&bias.values, &groups));
            bias_axes = groups.concat();
        }
        let call = Call {
            query: arrays.arrange(&query, &site.query_groups()),
            key: arrays.arrange(&site.key, &site.key_groups()),
            value: arrays.arrange(&site.value, &site.key_groups()),
            bias: bias_operand,
            scale: site.logits.scale,
            mask: site.mask.unwrap_or(Mask::None),
        };
        let (output, log_sums) = call.forward(arrays.computation, site.output_gradient.is_some());
        Self {
            site,
            call,
            output,
            log_sums,
            bias,
            bias_axes,
            row_scale,
            query: scaled,
        }
    }

    fn without_empty_rows(&self, arrays: &mut Arrays, view: View, skips: bool) -> View {
        match self.bias.as_ref().and_then(|bias| bias.occupied.as_ref()) {
            Some(occupied) if skips => arrays.keep(occupied, &view, 0.0),
            _ => view,
        }
    }

    fn output(&self, arrays: &mut Arrays, exit: &Exit) -> View {
        let mut output = View::new(self.output, self.site.query_groups().concat());
        if let Some(defined) = self.bias.as_ref().and_then(|bias| bias.defined.as_ref()) {
            output = arrays.keep(defined, &output, f64::NAN);
        }
        self.without_empty_rows(arrays, output, exit.skips_empty_rows)
    }

    fn add_backward(&self, arrays: &mut Arrays) -> Vec<InstrId> {
        let site = self.site;
        let (Some(gradient), Some(log_sums)) = (&site.output_gradient, self.log_sums) else {
            unreachable!("each gradient is matched together with the output's");
        };
        let saved = Saved {
            output: self.output,
            log_sums,
        };
        let gradient = arrays.convert(gradient, site.element);
        let gradient = self.without_empty_rows(arrays, gradient, site.value_skips_empty_rows());
        let operand = arrays.arrange(&gradient, &site.query_groups());
        let wants_bias = site.has(Role::BiasGradient);
        let mut gradients = (self.call).backward(arrays.computation, saved, operand, wants_bias);
        if let Some(absorbed) = self.bias.as_ref().and_then(|bias| bias.absorbed.as_ref())
            && site.has(Role::KeyGradient)
        {
            let gradient = View::new(operand, site.query_groups().concat());
            gradients[1] = self.add_absorbed_rows(arrays, absorbed, saved, &gradient, gradients[1]);
        }
        gradients
    }

    /// An absorbed row's query has no effect on its weights, but it has on the key's gradient.
    /// A second call, with a key of zeros, adds that. Such rows are padding, whose gradient is
    /// zero in most programs, and then the call is skipped.
    fn add_absorbed_rows(
        &self,
        arrays: &mut Arrays,
        absorbed: &View,
        saved: Saved,
        output_gradient: &View,
        key_gradient: InstrId,
    ) -> InstrId {
        let site = self.site;
        let is_nonzero = arrays.compare(output_gradient, Direction::Ne, 0.0);
        let matters = arrays.map(Opcode::And, &[&is_nonzero, absorbed]);
        let is_needed = arrays.reduce(Opcode::Or, &matters, &matters.axes);
        let [batch, queries, heads, _] = site.query_groups();
        let rows = [batch, heads, queries];
        let log_sums = View::new(saved.log_sums, rows.concat());
        let mut given = vec![self.query.id, absorbed.id, log_sums.id, output_gradient.id];
        given.extend([saved.output, self.call.value, key_gradient]);
        given.extend(self.call.bias);
        let given = arrays.computation.add_tuple(&given);

        let mut branch = Computation::new("absorbed_rows");
        let state = branch.add(Instruction::parameter(
            0,
            arrays.computation[given].shape.clone(),
        ));
        let [query, mask, sums, gradient, output, value, sum, bias] =
            std::array::from_fn(|index| branch.add_element(state, index));
        let mut inner = Arrays {
            module: arrays.module,
            computation: &mut branch,
        };
        let mask = absorbed.with(mask);
        let query = inner.keep(&mask, &self.query.with(query), 0.0);
        let query = inner.arrange(&query, &site.query_groups());
        // No bias is above zero, so this keeps the other rows' weights finite.
        let sums = inner.keep(&mask, &log_sums.with(sums), 0.0);
        let log_sums = inner.arrange(&sums, &rows);
        let call = Call {
            query,
            key: branch.add_zeros(&branch[value].shape.clone()),
            value,
            bias: Some(bias),
            ..self.call
        };
        let missing = call.backward(&mut branch, Saved { output, log_sums }, gradient, false)[1];
        branch.add_elementwise(Opcode::Add, &[missing, sum]);

        let shape = arrays.computation[key_gradient].shape.clone();
        let mut unchanged = Computation::new("no_absorbed_rows");
        unchanged.add(Instruction::parameter(0, shape.clone()));
        let branches = [branch, unchanged].map(|branch| arrays.module.add(branch));
        let choice = Instruction::new(
            Opcode::Conditional,
            shape,
            [is_needed.id, given, key_gradient],
        );
        (arrays.computation).add(choice.with(attr::BRANCH_COMPUTATIONS, branches))
    }

    fn gradient(&self, arrays: &mut Arrays, exit: &Exit, gradients: &[InstrId]) -> View {
        let key_axes = self.site.key_groups().concat();
        match exit.role {
            Role::KeyGradient => View::new(gradients[1], key_axes),
            Role::ValueGradient => View::new(gradients[2], key_axes),
            Role::BiasGradient => {
                let whole = View::new(gradients[3], self.bias_axes.clone());
                let whole = self.without_empty_rows(arrays, whole, exit.skips_empty_rows);
                let whole = arrays.convert(&whole, ElementType::F32);
                arrays.reduce(Opcode::Add, &whole, &without(&whole.axes, &exit.view.axes))
            }
            Role::QueryGradient | Role::Output => {
                let gradient = View::new(gradients[0], self.site.query_groups().concat());
                let gradient = times(arrays, &gradient, self.row_scale.as_ref());
                self.without_empty_rows(arrays, gradient, exit.skips_empty_rows)
            }
        }
    }
}

fn times(arrays: &mut Arrays, view: &View, factor: Option<&View>) -> View {
    let Some(factor) = factor else {
        return view.clone();
    };
    let wide = arrays.convert(view, ElementType::F32);
    arrays.map(Opcode::Multiply, &[&wide, factor])
}
