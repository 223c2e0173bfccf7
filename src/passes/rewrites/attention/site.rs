//! Proves that a region is attention: each exit must be the output or one of the gradients.

use rustc_hash::FxHashSet;

use super::axes::{Axis, Graph, View, extent, pick, same_set, without};
use super::call::{self, Mask};
use super::constants::{Positions, constant};
use super::formula::Formulas;
use super::logits::Logits;
use super::polynomial::{Atom, Monomial, Polynomial};
use super::region::Region;
use crate::hlo::{ElementType, InstrId, Opcode, Users};

/// With fewer queries or keys, the scores are smaller than the arrays that they are made from.
const SHORTEST: i64 = 32;

pub(super) struct Site {
    pub region: Region,
    pub layout: Layout,
    pub element: ElementType,
    pub query: View,
    pub key: View,
    pub value: View,
    pub output_gradient: Option<View>,
    pub logits: Logits,
    /// `None` when it takes a bias to say which keys a query sees.
    pub mask: Option<Mask>,
    pub exits: Vec<Exit>,
}

/// Which axes of the scores make up each of cuDNN's.
pub(super) struct Layout {
    pub batch: Vec<Axis>,
    pub key_heads: Vec<Axis>,
    /// The key's heads, and then the groups of query heads that share one.
    pub heads: Vec<Axis>,
    pub query: Axis,
    pub key: Axis,
    pub feature: Axis,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Output,
    QueryGradient,
    KeyGradient,
    ValueGradient,
    BiasGradient,
}

pub(super) struct Exit {
    pub view: View,
    pub role: Role,
    /// What cuDNN's result is multiplied by.
    pub factor: f64,
    /// Whether a row in which no score is kept gives zero, and not an even mix.
    pub skips_empty_rows: bool,
}

/// An operand of a dot, as a constant times an array.
#[derive(Clone)]
struct Operand {
    /// In 16 bits, if the program has it so.
    array: View,
    /// What two uses of one array have in common.
    source: View,
    factor: f64,
}

impl Operand {
    fn new(graph: Graph, mut array: View) -> Self {
        let mut factor = 1.0;
        loop {
            array = graph.unmoved(array);
            let op = graph.at(array.id);
            let scaled = |x, y| Some((x, constant(graph, y)?));
            let step = match (op.opcode, &op.operands[..]) {
                _ if call::takes(graph.element(array.id)) => None,
                (_, &[x]) if graph.only_rounds(array.id) => Some((x, 1.0)),
                (Opcode::Multiply, &[x, y]) => scaled(x, y).or_else(|| scaled(y, x)),
                (Opcode::Divide, &[x, y]) => scaled(x, y).map(|(x, by)| (x, 1.0 / by)),
                _ => None,
            };
            let Some((inner, by)) = step else { break };
            (array.id, factor) = (inner, factor * by);
        }
        Self {
            source: graph.source(array.clone()),
            array,
            factor,
        }
    }

    /// The operands of a product over the features: the one without the keys' axis first.
    fn pair(graph: Graph, product: &View, key: Axis) -> Option<[(Self, Vec<Axis>); 2]> {
        let mut factors = graph.factors(product)?;
        factors.sort_by_key(|view| view.axes.contains(&key));
        Some(factors.map(|view| (Self::new(graph, view.clone()), view.axes)))
    }
}

/// What has been learned about a region while its exits are read.
struct Proof<'a> {
    graph: Graph<'a>,
    region: &'a Region,
    formulas: Formulas<'a>,
    logits: &'a Logits,
    /// The axes of the query and of the key, with the features.
    query_axes: &'a [Axis],
    key_axes: &'a [Axis],
    /// By the role of their gradient; the output's place holds its gradient.
    operands: [Option<Operand>; 4],
}

impl Site {
    pub fn at(graph: Graph, users: &Users, product: InstrId) -> Option<Self> {
        let region = Region::from_scores(graph, users, product)?;
        let [(query, query_axes), (key, key_axes)] =
            Operand::pair(graph, &region.scores, region.key)?;
        let mut formulas = Formulas::new(graph, &region);
        let exponent = graph.at(region.exponential.id).operands[0];
        let mut logits = Logits::parse(formulas.of(region.exponential.with(exponent)), &region)?;
        logits.scale *= query.factor * key.factor;
        let (layout, mask) = Layout::choose(graph, &logits, [&query_axes, &key_axes], region.key)?;
        let mut proof = Proof {
            graph,
            region: &region,
            formulas,
            logits: &logits,
            query_axes: &query_axes,
            key_axes: &key_axes,
            operands: [None, Some(query), Some(key), None],
        };
        let exits = (region.exits.iter()).map(|(id, operand)| proof.exit(*id, operand));
        let exits = exits.collect::<Option<_>>()?;
        let [output_gradient, query, key, value] = proof.operands.map(|it| Some(it?.array));
        let site = Self {
            element: graph.element(query.as_ref()?.id),
            query: query?,
            key: key?,
            value: value?,
            output_gradient,
            region,
            layout,
            logits,
            mask,
            exits,
        };
        (site.suits_cudnn(graph) && site.inputs_come_first(users)).then_some(site)
    }

    pub fn has(&self, role: Role) -> bool {
        self.exits.iter().any(|exit| exit.role == role)
    }

    /// If so, the output's gradient is set to zero in those rows, for all gradients at once.
    pub fn value_skips_empty_rows(&self) -> bool {
        (self.exits.iter()).any(|exit| exit.role == Role::ValueGradient && exit.skips_empty_rows)
    }

    fn suits_cudnn(&self, graph: Graph) -> bool {
        let Layout { query, key, .. } = self.layout;
        let is_narrow = |view: &View| graph.element(view.id) == self.element;
        // A gradient in `f32` may lie outside the range of `f16`.
        let fits = |gradient| self.element == ElementType::BF16 || is_narrow(gradient);
        let can_mask = match self.mask {
            Some(_) => !self.has(Role::BiasGradient),
            None => {
                let is_even = query.size % 2 == 0 && key.size % 2 == 0;
                let follows_mask = |exit: &Exit| match exit.role {
                    _ if exit.skips_empty_rows || self.logits.keep.is_empty() => true,
                    Role::Output => true,
                    Role::QueryGradient | Role::KeyGradient => false,
                    Role::ValueGradient | Role::BiasGradient => !self.value_skips_empty_rows(),
                };
                self.logits.bias_hides_the_rest()
                    && self.exits.iter().all(follows_mask)
                    && (is_even || self.output_gradient.is_none())
            }
        };
        let is_usable = |number: f64| (number as f32).is_normal();
        call::takes(self.element)
            && is_narrow(&self.key)
            && is_narrow(&self.value)
            && self.output_gradient.iter().all(fits)
            && can_mask
            && self.logits.scale > 0.0
            && is_usable(self.logits.scale)
            && self.exits.iter().all(|exit| is_usable(exit.factor))
            && query.size.min(key.size) >= SHORTEST
            && call::fits(
                extent(&self.layout.batch).max(extent(&self.layout.heads)),
                self.layout.feature.size,
            )
    }

    /// Whether the calls can have their operands before they give their results.
    fn inputs_come_first(&self, users: &Users) -> bool {
        let mut later = FxHashSet::default();
        let mut pending = vec![self.region.scores.id];
        while let Some(id) = pending.pop() {
            if later.insert(id) {
                pending.extend(&users[id]);
            }
        }
        let mut inputs = (self.logits.atoms().filter_map(Atom::view)).chain([&self.value]);
        inputs.all(|view| !later.contains(&view.id))
            && (self.output_gradient.iter()).all(|view| !self.region.members.contains(&view.id))
    }
}

impl Layout {
    fn choose(
        graph: Graph,
        logits: &Logits,
        [query_axes, key_axes]: [&[Axis]; 2],
        key: Axis,
    ) -> Option<(Self, Option<Mask>)> {
        if without(key_axes, query_axes) != [key] {
            return None;
        }
        // Any axis that only the query has will do as its sequence, but a causal mask knows one.
        let own = without(query_axes, key_axes);
        let mut candidates = own.clone();
        candidates.sort_by_key(|axis| -axis.size);
        let masked = |&query: &Axis| {
            let mask = logits.as_mask(Positions { graph, query, key })?;
            Some((query, Some(mask)))
        };
        let (query, mask) = match candidates.iter().find_map(masked) {
            Some(found) => found,
            None => (*candidates.first()?, None),
        };
        let feature = *query_axes.iter().find(|axis| axis.stride == 0)?;
        let mut batch = without(key_axes, &[key, feature]);
        let key_heads = Vec::from_iter((batch.len() > 1).then(|| batch.pop()).flatten());
        let layout = Self {
            heads: [&key_heads[..], &without(&own, &[query])].concat(),
            batch,
            key_heads,
            query,
            key,
            feature,
        };
        Some((layout, mask))
    }
}

impl Proof<'_> {
    fn exit(&mut self, id: InstrId, operand: &View) -> Option<Exit> {
        let formula = self.formulas.of(operand.clone());
        let keep = &self.logits.keep;
        let count_masks = |term: &Monomial| keep.iter().filter(|it| term.contains_key(it)).count();
        let skips_empty_rows = formula.0.keys().any(|term| count_masks(term) > 0);
        if skips_empty_rows && formula.0.keys().any(|term| count_masks(term) < keep.len()) {
            return None;
        }
        // Elsewhere than in empty rows, the exponential is zero wherever these masks are.
        let formula = formula.ignoring(keep);
        let (view, role, factor) = match self.graph.is_sum(id) {
            true => self.sum(id, operand, &formula)?,
            false => self.dot(id, operand, &formula)?,
        };
        Some(Exit {
            view,
            role,
            factor,
            skips_empty_rows,
        })
    }

    fn sum(&mut self, id: InstrId, of: &View, formula: &Polynomial) -> Option<(View, Role, f64)> {
        let removed = pick(&self.graph.groups(of)?, self.graph.at(id).dimensions());
        let view = View::new(id, without(&of.axes, &removed));
        Some((view, Role::BiasGradient, self.logits_gradient(formula)?))
    }

    fn dot(&mut self, id: InstrId, of: &View, formula: &Polynomial) -> Option<(View, Role, f64)> {
        let (view, other) = self.around_dot(id, of)?;
        let mixes_keys = same_set(&view.axes, self.query_axes);
        let expected = match mixes_keys {
            true => [self.query_axes, self.key_axes],
            false => [self.key_axes, self.query_axes],
        };
        if !same_set(&view.axes, expected[0]) || !same_set(&other.axes, expected[1]) {
            return None;
        }
        let other = Operand::new(self.graph, other);
        if let Some(ratio) = formula.ratio_to(&self.probabilities()?) {
            let (role, partner) = match mixes_keys {
                true => (Role::Output, Role::ValueGradient),
                false => (Role::ValueGradient, Role::Output),
            };
            return Some((view, role, ratio * self.identify(partner, other)?));
        }
        let (role, partner) = match mixes_keys {
            true => (Role::QueryGradient, Role::KeyGradient),
            false => (Role::KeyGradient, Role::QueryGradient),
        };
        let row_scale = Polynomial::from_iter([(self.logits.row_scale.clone(), self.logits.scale)]);
        let ratio = self.logits_gradient(&formula.times(&row_scale.inverse()?))?;
        Some((view, role, ratio * self.identify(partner, other)?))
    }

    /// The result of a dot and its other operand.
    fn around_dot(&self, id: InstrId, operand: &View) -> Option<(View, View)> {
        let mut sides = self.graph.dot_sides(id)?;
        let is_left = sides[0].id == operand.id;
        sides.rotate_left(usize::from(!is_left));
        let [own, other] = sides;
        let groups = self.graph.groups(operand)?;
        let shared = (other.batch.iter().zip(&own.batch))
            .chain(other.contracted.iter().zip(&own.contracted))
            .map(|(theirs, &ours)| (theirs, &groups[ours as usize]));
        let partner = self.graph.with_features(other.id, shared)?;
        let feature = without(&partner.axes, &operand.axes);
        let mut free = [pick(&groups, &own.free), feature];
        free.rotate_left(usize::from(!is_left));
        let axes = [pick(&groups, &own.batch), free.concat()].concat();
        Some((View::new(id, axes), partner))
    }

    fn probabilities(&self) -> Option<Polynomial> {
        let weights = Polynomial::from(Atom::Value(self.region.exponential.clone()));
        Some(weights.times(&weights.clone().summed(self.region.key).inverse()?))
    }

    /// The formula as a multiple of `p * (dp - sum(p * dp))`, where `dp` is the product of the
    /// output's gradient and the value.
    fn logits_gradient(&mut self, formula: &Polynomial) -> Option<f64> {
        let key = self.region.key;
        let is_product = |view: &&View| self.graph.at(view.id).opcode == Opcode::Dot;
        let product = formula.atoms().filter_map(Atom::view).find(is_product)?;
        let [(gradient, gradient_axes), (value, value_axes)] =
            Operand::pair(self.graph, product, key)?;
        if !same_set(&gradient_axes, self.query_axes) || !same_set(&value_axes, self.key_axes) {
            return None;
        }
        let probabilities = self.probabilities()?;
        let weighted = probabilities.times(&Atom::Value(product.clone()).into());
        let mean = probabilities.times(&weighted.clone().summed(key));
        let ratio = formula.ratio_to(&weighted.plus(mean.negated()))?;
        let gradient = self.identify(Role::Output, gradient)?;
        Some(ratio * gradient * self.identify(Role::ValueGradient, value)?)
    }

    /// Holds every use of an operand to be the same array. Gives the factor of this use.
    fn identify(&mut self, role: Role, operand: Operand) -> Option<f64> {
        let known = self.operands[role as usize].get_or_insert_with(|| operand.clone());
        (known.source == operand.source).then_some(operand.factor)
    }
}
