//! Specializes a module to one platform and to static shapes.
//!
//! It walks the program from its entry, working out each op's result shape and the
//! value of every small integer tensor that is known. A function is copied once for
//! each combination of those that it is called with.
//!
//! Invariant: a result has no `?` without a bound, or else the op is named in an error.

mod dynamic;
mod entry;
mod fold;
mod fractions;
mod infer;

use rustc_hash::{FxHashMap, FxHashSet};

use super::dimensions::SIZE_NOT_ALLOWED;
use super::sdy::mesh;
use super::tree::{Dense, MlirAttr, MlirModule, Op, Region, TensorType, Type, ValueId};
use crate::hlo::DimensionSharding;
use crate::support::error::{Error, Result};
pub use entry::is_platform_index;
use entry::{drop_platform_argument, entry_facts, fits, name_arguments};

const MANUAL: &str = "sdy.manual_computation";

/// What is known of a call to a module.
#[derive(Clone, Debug, Default)]
pub struct Specialization {
    /// Replaces the hidden first argument of a multi-platform JAX export.
    pub platform_index: Option<usize>,
    /// For each other argument, its dimensions if they are given.
    pub shapes: Vec<Option<Vec<i64>>>,
}

/// A value's type, and its elements if it is a known integer tensor.
type Facts = (Type, Option<Vec<i64>>);

/// The name and the results of a copy of a function.
type Instance = (String, Vec<Facts>);

/// Whether [`refine`] would change more than constants.
pub fn is_needed(module: &MlirModule) -> bool {
    module.types.iter().any(Type::is_symbolic) || module.any(dynamic::takes_shapes)
}

pub fn refine(module: &MlirModule, specialization: &Specialization) -> Result<MlirModule> {
    let out = MlirModule {
        attrs: module.attrs.clone(),
        locations: module.locations.clone(),
        ..MlirModule::default()
    };
    let functions = module
        .functions()
        .map(|function| (function.symbol(), function))
        .collect();
    let mut refiner = Refiner {
        module,
        functions,
        out,
        copies: Default::default(),
        known: Default::default(),
        sums: Default::default(),
        fractions: Default::default(),
        instances: Default::default(),
        names: Default::default(),
        active: Default::default(),
    };
    refiner.out.ops = module
        .ops
        .iter()
        .filter(|op| op.name != "func.func")
        .cloned()
        .collect();
    // Meshes and the like are kept as they are. A value in them would lose its type.
    if let Some(op) = refiner
        .out
        .ops
        .iter()
        .find(|op| !op.results.is_empty() || !op.regions.is_empty())
    {
        return Err(op
            .error("lies outside every function")
            .with_help("move it into one, or remove it"));
    }
    refiner.out.attrs.remove("jax.uses_shape_polymorphism");
    let entry = module.entry()?;
    let has_index = is_platform_index(entry, 0) && specialization.platform_index.is_some();
    refiner.instance(entry, entry_facts(module, entry, specialization)?)?;
    if has_index && let Some(main) = refiner.out.ops.last_mut() {
        drop_platform_argument(
            main,
            &refiner.out.types,
            specialization.platform_index.unwrap_or(0),
        );
    }
    refiner.out.ops.iter_mut().for_each(remove_unused_constants);
    name_arguments(&mut refiner.out.ops);
    Ok(refiner.out)
}

fn constant(result: ValueId, ty: &TensorType, values: &[i64]) -> Op {
    let mut op = Op::new("stablehlo.constant", Vec::new(), vec![result]);
    op.attrs.set(
        "value",
        MlirAttr::Dense(Dense::from_ints(ty.clone(), values)),
    );
    op
}

fn remove_unused_constants(function: &mut Op) {
    fn remove(op: &mut Op, used: &FxHashSet<ValueId>) {
        for region in &mut op.regions {
            region
                .ops
                .retain(|op| op.kind() != "constant" || used.contains(&op.results[0]));
            region.ops.iter_mut().for_each(|op| remove(op, used));
        }
    }
    let mut used = FxHashSet::default();
    function.walk(&mut |op| used.extend(&op.operands));
    remove(function, &used);
}

struct Refiner<'m> {
    module: &'m MlirModule,
    functions: FxHashMap<&'m str, &'m Op>,
    out: MlirModule,
    /// The latest copy in `out` of each value of `module`.
    copies: FxHashMap<ValueId, ValueId>,
    /// The elements of the values of `out` that are known.
    known: FxHashMap<ValueId, Vec<i64>>,
    /// The values of `out` that are another plus a known tensor.
    sums: FxHashMap<ValueId, (ValueId, Vec<i64>)>,
    fractions: fractions::Fractions,
    /// By a function's name and arguments.
    instances: FxHashMap<(&'m str, Vec<Facts>), Instance>,
    names: FxHashSet<String>,
    /// The functions being copied.
    active: Vec<&'m str>,
}

impl<'m> Refiner<'m> {
    fn add(&mut self, (ty, known): Facts) -> ValueId {
        let value = self.out.add_value(ty);
        self.known.extend(known.map(|known| (value, known)));
        value
    }

    fn facts(&self, values: &[ValueId]) -> Vec<Facts> {
        values
            .iter()
            .map(|value| {
                (
                    self.out.type_of(*value).clone(),
                    self.known.get(value).cloned(),
                )
            })
            .collect()
    }

    fn instance(&mut self, function: &'m Op, arguments: Vec<Facts>) -> Result<Instance> {
        let key = (function.symbol(), arguments);
        if let Some(instance) = self.instances.get(&key) {
            return Ok(instance.clone());
        }
        if self.active.contains(&key.0) || self.active.len() > super::DEEPEST_NESTING {
            return Err(function.error(format_args!(
                "@{} calls itself, or lies too deep in calls",
                key.0
            )));
        }
        let is_free = |name: &String| {
            !self.names.contains(name) && (name == key.0 || !self.functions.contains_key(&**name))
        };
        let numbered = (1..).map(|number| format!("{}_{number}", key.0));
        let name = std::iter::once(key.0.to_owned())
            .chain(numbered)
            .find(is_free)
            .unwrap_or_default();
        self.names.insert(name.clone());
        self.active.push(key.0);
        let body = self.region(function.region(0)?, key.1.clone())?;
        self.active.pop();
        let results = self.facts(body.returned());
        let signature = Type::Function(
            self.out.types_of(&body.values()),
            self.out.types_of(body.returned()),
        );
        let mut copy = Op {
            regions: vec![body],
            ..shell(function)
        };
        copy.attrs.set("sym_name", MlirAttr::string(&name));
        copy.attrs.set("function_type", MlirAttr::Type(signature));
        self.out.ops.push(copy);
        self.instances.insert(key, (name.clone(), results.clone()));
        Ok((name, results))
    }

    fn region(&mut self, region: &'m Region, arguments: Vec<Facts>) -> Result<Region> {
        let mut copy = Region::default();
        for (&(argument, location), facts) in region.arguments.iter().zip(arguments) {
            let value = self.add(facts);
            self.copies.insert(argument, value);
            copy.arguments.push((value, location));
        }
        region
            .ops
            .iter()
            .try_for_each(|op| self.op(op, &mut copy.ops))?;
        Ok(copy)
    }

    fn declared(&self, values: &[ValueId]) -> Vec<Facts> {
        self.module
            .types_of(values)
            .into_iter()
            .map(|ty| (ty, None))
            .collect()
    }

    fn copies_of(&self, op: &Op, values: &[ValueId]) -> Result<Vec<ValueId>> {
        values
            .iter()
            .map(|value| {
                self.copies
                    .get(value)
                    .copied()
                    .ok_or_else(|| op.error("uses a later value"))
            })
            .collect()
    }

    fn op(&mut self, op: &'m Op, body: &mut Vec<Op>) -> Result<()> {
        let mut copy = Op {
            operands: self.copies_of(op, &op.operands)?,
            ..shell(op)
        };
        if op.attrs.text("call_target_name") == Some("shape_assertion") {
            return self.check_assertion(&copy);
        }
        if let Some(branch) = self
            .taken_branch(&copy)
            .and_then(|index| op.regions.get(index).or(op.regions.last()))
        {
            branch.ops[..branch.ops.len().saturating_sub(1)]
                .iter()
                .try_for_each(|op| self.op(op, body))?;
            self.copies.extend(
                op.results
                    .iter()
                    .copied()
                    .zip(self.copies_of(op, branch.returned())?),
            );
            return Ok(());
        }
        let mut results = match self.callees_and_regions(op, &mut copy)? {
            Some(results) => results,
            None => self.results(op, &mut copy, body)?,
        };
        if let [(Type::Tensor(tensor), known)] = results.as_mut_slice()
            && let Some(values) = fold::fold(&copy, &self.facts(&copy.operands), tensor)
                .or_else(|| self.fractions.truncated(&copy, tensor))
        {
            copy = Op {
                location: op.location,
                ..constant(ValueId(0), tensor, &values)
            };
            *known = Some(values);
        }
        copy.results = results.into_iter().map(|facts| self.add(facts)).collect();
        self.fractions.learn(&copy, &self.out, &self.known);
        if let ("add", &[left, right], &[sum]) = (copy.kind(), &*copy.operands, &*copy.results) {
            let term = |base, other| Some((sum, (base, self.known.get(&other)?.clone())));
            self.sums
                .extend(term(left, right).or_else(|| term(right, left)));
        }
        self.copies
            .extend(op.results.iter().copied().zip(copy.results.iter().copied()));
        body.push(copy);
        Ok(())
    }

    /// An index out of range takes the last branch.
    fn taken_branch(&self, op: &Op) -> Option<usize> {
        let selector = *self.known.get(op.operands.first()?)?.first()?;
        match op.kind() {
            "case" => Some(selector as usize),
            "if" => Some(usize::from(selector == 0)),
            _ => None,
        }
    }

    /// Copies what `op` calls or holds, and gives its results if they come from there.
    fn callees_and_regions(&mut self, op: &'m Op, copy: &mut Op) -> Result<Option<Vec<Facts>>> {
        let operands = self.facts(&copy.operands);
        let function = |name: &MlirAttr| {
            let found = name
                .as_text()
                .and_then(|name| self.functions.get(name).copied());
            found.ok_or_else(|| op.error(format_args!("names {name}, which is not a function")))
        };
        if let Some(list) = ["callee", "decomposition"]
            .into_iter()
            .find(|name| op.attrs.get(name).is_some())
        {
            let callee = function(op.attrs.get(list).unwrap_or(&MlirAttr::Unit))?;
            let (name, results) = self.instance(callee, operands)?;
            copy.attrs.set(list, MlirAttr::Symbol(name));
            return Ok(Some(results));
        }
        let callees = op
            .attrs
            .items("called_computations")
            .iter()
            .map(function)
            .collect::<Result<Vec<_>>>()?;
        if !callees.is_empty() {
            let name = |callee: &'m Op| {
                Ok(MlirAttr::Symbol(
                    self.instance(callee, self.declared(&callee.region(0)?.values()))?
                        .0,
                ))
            };
            copy.attrs.set(
                "called_computations",
                MlirAttr::List(callees.into_iter().map(name).collect::<Result<_>>()?),
            );
        }
        for region in &op.regions {
            let arguments = match op.kind() {
                "while" => loop_facts(op, &operands),
                "sdy.named_computation" => operands.clone(),
                MANUAL => {
                    self.across_manual_edge(op, "in_shardings", &operands, i64::checked_div)?
                }
                _ => self.declared(&region.values()),
            };
            copy.regions.push(self.region(region, arguments)?);
        }
        Ok(match (op.kind(), copy.regions.first()) {
            ("while", _) => Some(loop_facts(op, &operands)),
            (MANUAL, Some(body)) => Some(self.across_manual_edge(
                op,
                "out_shardings",
                &self.facts(body.returned()),
                i64::checked_mul,
            )?),
            ("case" | "if" | "sdy.named_computation", Some(first)) => Some(
                self.out
                    .types_of(first.returned())
                    .into_iter()
                    .map(|ty| (ty, None))
                    .collect(),
            ),
            _ => None,
        })
    }

    /// Inside a manual region, each dimension is divided by the manual axes that it is split along.
    fn across_manual_edge(
        &self,
        op: &Op,
        list: &str,
        values: &[Facts],
        scale: fn(i64, i64) -> Option<i64>,
    ) -> Result<Vec<Facts>> {
        let cross = |((ty, known), text): (&Facts, &str)| {
            let Type::Tensor(tensor) = ty else {
                return Some((ty.clone(), None));
            };
            let sharding = mesh::parse_sharding(text, |name| mesh::find(self.module, name))?;
            let manual = mesh::manual_axes(&sharding.mesh, op)?;
            let size = |(&size, dimension): (&i64, &DimensionSharding)| {
                let axes = dimension
                    .axes
                    .iter()
                    .filter(|axis| manual.iter().any(|manual| manual.index == axis.index));
                scale(
                    size,
                    sharding
                        .mesh
                        .size_along(&Vec::from_iter(axes.copied()))
                        .ok()?,
                )
            };
            let dims: Vec<_> = tensor
                .dims
                .iter()
                .zip(&sharding.dimensions)
                .map(size)
                .collect::<Option<_>>()?;
            let is_scalar_input = dims.is_empty() && list == "in_shardings";
            let known = if is_scalar_input { known.clone() } else { None };
            Some((Type::tensor(dims, &tensor.element), known))
        };
        let shardings = op
            .attrs
            .text(list)
            .and_then(mesh::per_value)
            .filter(|shardings| shardings.len() == values.len());
        let crossed =
            shardings.and_then(|shardings| values.iter().zip(shardings).map(cross).collect());
        crossed.ok_or_else(|| op.error(format_args!("has malformed `{list}`")))
    }

    fn results(&mut self, op: &Op, copy: &mut Op, body: &mut Vec<Op>) -> Result<Vec<Facts>> {
        let stated = self.make_static(copy, body)?;
        let operands = self.out.types_of(&copy.operands);
        let groups = op
            .attrs
            .get("replica_groups")
            .and_then(|groups| mesh::read_groups(groups, |name| mesh::find(self.module, name)));
        let group_size = groups.and_then(|groups| Some(groups.first()?.len() as i64));
        let refined = |(index, declared): (usize, Type)| {
            if !declared.is_symbolic() {
                return Ok((declared, None));
            }
            let dims = || {
                stated
                    .get(index)
                    .cloned()
                    .or_else(|| infer::dims(copy, &operands, index, group_size))
            };
            let ty = match (&declared, copy.kind()) {
                (_, "tuple") => Some(Type::Tuple(operands.clone())),
                (_, "get_tuple_element") => infer::tuple_element(copy, &operands),
                (Type::Tensor(tensor), "bitcast_convert") => {
                    infer::bitcast_dims(&operands, &tensor.element)
                        .map(|dims| Type::tensor(dims, &tensor.element))
                }
                (Type::Tensor(tensor), _) => dims()
                    .filter(|dims| fits(dims, &tensor.dims))
                    .map(|dims| Type::tensor(dims, &tensor.element)),
                _ => None,
            };
            let unknown = || {
                op.error(format_args!(
                    "gives {declared}, and no rule settles that shape from the arguments'"
                ))
            };
            Ok((ty.filter(|ty| !ty.is_symbolic()).ok_or_else(unknown)?, None))
        };
        self.module
            .types_of(&op.results)
            .into_iter()
            .enumerate()
            .map(refined)
            .collect()
    }

    fn check_assertion(&self, op: &Op) -> Result<()> {
        let scalar = |value| self.known.get(value)?.first().copied();
        let values: Option<Vec<i64>> = op.operands.iter().map(scalar).collect();
        let Some([holds, shown @ ..]) = values.as_deref() else {
            return Err(op.error("asserts on more than shapes"));
        };
        if *holds != 0 {
            return Ok(());
        }
        let message = op
            .attrs
            .text("error_message")
            .unwrap_or("a shape assertion failed")
            .to_owned();
        let fill = |message: String, (index, value): (usize, &i64)| {
            message.replace(&format!("{{{index}}}"), &value.to_string())
        };
        Err(Error::input(shown.iter().enumerate().fold(message, fill)).with_code(SIZE_NOT_ALLOWED))
    }
}

/// An op without its operands, results and regions.
fn shell(op: &Op) -> Op {
    Op {
        name: op.name.clone(),
        attrs: op.attrs.clone(),
        location: op.location,
        offset: op.offset,
        ..Op::default()
    }
}

/// A loop keeps its values' types, and the elements of those that its body hands back unchanged.
fn loop_facts(op: &Op, operands: &[Facts]) -> Vec<Facts> {
    let is_fixed = |index: usize| {
        op.regions.get(1).is_some_and(|body| {
            body.returned().get(index) == body.arguments.get(index).map(|(value, _)| value)
        })
    };
    operands
        .iter()
        .enumerate()
        .map(|(index, (ty, known))| {
            if is_fixed(index) {
                (ty.clone(), known.clone())
            } else {
                (ty.clone(), None)
            }
        })
        .collect()
}
