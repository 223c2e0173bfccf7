//! Takes apart what goes into the softmax: `keep * scale * scores + bias`.

use super::axes::Axis;
use super::call::Mask;
use super::constants::Positions;
use super::polynomial::{Atom, Monomial, Polynomial};
use super::region::Region;

/// A logit this far below another has no weight. It is a little short of 1e4, as that is in `bf16`.
/// Scores of such a size would hide no key, but in 16 bits they have no digit left either.
const HIDING: f64 = 9000.0;
const MOST_MASKS: usize = 6;

pub(super) struct Logits {
    pub scale: f64,
    /// The part of the scale that is computed at run time. It is the same for all keys.
    pub row_scale: Monomial,
    /// The masks that let a score through.
    pub keep: Vec<Atom>,
    /// It includes what stands in for a score that is not kept.
    pub bias: Polynomial,
}

impl Logits {
    pub fn parse(formula: Polynomial, region: &Region) -> Option<Self> {
        let scores = Atom::Value(region.scores.clone());
        let is_inner = |atom: &Atom| atom.view().is_none_or(|it| region.members.contains(&it.id));
        // A softmax does not change when a row is shifted, as it is by its maximum.
        let is_shift = |monomial: &Monomial| {
            monomial.keys().any(is_inner)
                && !monomial.keys().any(|atom| atom.varies_along(region.key))
        };
        let terms = formula.0.into_iter().filter(|(each, _)| !is_shift(each));
        let (scaled, bias): (Vec<_>, Vec<_>) =
            terms.partition(|(each, _)| each.contains_key(&scores));
        let [(mut factors, scale)] = scaled.try_into().ok()?;
        if factors.remove(&scores) != Some(1) || !(scale.is_normal() && scale > 0.0) {
            return None;
        }
        let (keep, row_scale): (Monomial, Monomial) =
            factors.into_iter().partition(|(atom, _)| atom.is_mask());
        let logits = Self {
            scale,
            row_scale,
            keep: keep.into_keys().collect(),
            bias: bias.into_iter().collect(),
        };
        let is_plain = !logits.atoms().any(is_inner)
            && !(logits.row_scale.keys()).any(|atom| atom.varies_along(region.key))
            && !logits.bias.0.values().any(|value| value.is_nan());
        let has_low_powers = (logits.bias.0.keys().chain([&logits.row_scale]))
            .all(|monomial| monomial.values().all(|power| (-2..=2).contains(power)));
        (is_plain && has_low_powers).then_some(logits)
    }

    pub fn atoms(&self) -> impl Iterator<Item = &Atom> {
        (self.keep.iter().chain(self.row_scale.keys())).chain(self.bias.atoms())
    }

    /// The mask of cuDNN's own that does the same, if positions alone decide.
    pub fn as_mask(&self, positions: Positions) -> Option<Mask> {
        let table = |monomial: &Monomial, coefficient: f64| {
            let mut product = vec![1.0; positions.distances().count()];
            for (atom, &power) in monomial {
                let values = positions.diagonals(atom.view()?)?;
                for (product, value) in product.iter_mut().zip(values) {
                    *product *= match atom {
                        Atom::Mask(_, wanted) => f64::from((value != 0.0) == *wanted),
                        _ => value.powi(power),
                    };
                }
            }
            // A mask selects, so it leaves nothing of an infinite coefficient.
            let scaled = |value: f64| {
                if value == 0.0 {
                    0.0
                } else {
                    value * coefficient
                }
            };
            Some(Vec::from_iter(product.into_iter().map(scaled)))
        };
        let keep = table(&self.keep_product(), 1.0)?;
        let mut bias = vec![0.0; keep.len()];
        for (monomial, &coefficient) in &self.bias.0 {
            let term = table(monomial, coefficient)?;
            bias.iter_mut().zip(term).for_each(|(sum, by)| *sum += by);
        }
        let mut visible = Vec::new();
        for ((distance, keep), bias) in positions.distances().zip(keep).zip(bias) {
            match bias {
                0.0 if keep == 1.0 => visible.push(distance),
                ..0.0 if bias <= -HIDING => {}
                _ => return None,
            }
        }
        let (Axis { size: queries, .. }, count) = (positions.query, visible.len() as i64);
        if visible.iter().copied().eq(positions.distances()) {
            return Some(Mask::None);
        }
        let is_causal =
            queries == positions.key.size && count > 0 && visible.into_iter().eq(0..count);
        is_causal.then(|| Mask::Causal {
            window: (count < queries).then_some(count),
        })
    }

    fn keep_product(&self) -> Monomial {
        self.keep.iter().map(|mask| (mask.clone(), 1)).collect()
    }

    /// Whether the bias alone hides each score that is not kept, whatever the masks hold.
    pub fn bias_hides_the_rest(&self) -> bool {
        let is_fill = |(monomial, _): &(&Monomial, &f64)| monomial.keys().all(Atom::is_mask);
        let fills: Vec<_> = self.bias.0.iter().filter(is_fill).collect();
        let atoms = fills
            .iter()
            .flat_map(|(each, _)| each.keys())
            .chain(&self.keep);
        let mut masks: Vec<_> = atoms.filter_map(Atom::view).collect();
        masks.sort();
        masks.dedup();
        let hides = |choice: u32| {
            let holds = |atom: &Atom| {
                let is_set = |at: usize| choice >> at & 1 == 1;
                matches!(atom, Atom::Mask(view, wanted)
                    if masks.binary_search(&view).is_ok_and(|at| is_set(at) == *wanted))
            };
            let present = fills.iter().filter(|(each, _)| each.keys().all(holds));
            self.keep.iter().all(holds) || present.map(|(_, by)| **by).sum::<f64>() <= -HIDING
        };
        masks.len() <= MOST_MASKS && (0..1 << masks.len()).all(hides)
    }

    /// Whether anything is added to the scores that are kept.
    pub fn is_additive(&self) -> bool {
        let is_dropped = |atom: &Atom| {
            matches!(atom, Atom::Mask(view, value)
                if self.keep.contains(&Atom::Mask(view.clone(), !value)))
        };
        !(self.bias.0.keys()).all(|monomial| monomial.keys().any(is_dropped))
    }
}
