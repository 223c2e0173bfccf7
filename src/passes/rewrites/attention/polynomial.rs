//! Sums of products of arrays: a normal form in which every spelling of a softmax and of its
//! gradient comes out the same.

use std::collections::BTreeMap;

use super::axes::{Axis, View};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Atom {
    Value(View),
    /// One where a `pred` array has this value, and zero elsewhere.
    Mask(View, bool),
    /// Over the keys.
    Sum(Monomial),
}

impl Atom {
    pub fn varies_along(&self, axis: Axis) -> bool {
        self.view().is_some_and(|view| view.axes.contains(&axis))
    }

    pub fn view(&self) -> Option<&View> {
        match self {
            Self::Value(view) | Self::Mask(view, _) => Some(view),
            Self::Sum(_) => None,
        }
    }

    pub fn is_mask(&self) -> bool {
        matches!(self, Self::Mask(..))
    }
}

/// The power of each atom, which is never zero.
pub(super) type Monomial = BTreeMap<Atom, i32>;

/// The coefficient of each monomial, which is never zero.
#[derive(Clone, Debug, Default)]
pub(super) struct Polynomial(pub BTreeMap<Monomial, f64>);

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Self::from_iter([(Monomial::from([(atom, 1)]), 1.0)])
    }
}

impl FromIterator<(Monomial, f64)> for Polynomial {
    fn from_iter<T: IntoIterator<Item = (Monomial, f64)>>(terms: T) -> Self {
        let mut sum = BTreeMap::new();
        for (monomial, coefficient) in terms {
            *sum.entry(monomial).or_insert(0.0) += coefficient;
        }
        sum.retain(|_, coefficient| *coefficient != 0.0);
        Self(sum)
    }
}

impl Polynomial {
    pub fn constant(value: f64) -> Self {
        Self::from_iter([(Monomial::new(), value)])
    }

    pub fn plus(self, other: Self) -> Self {
        self.0.into_iter().chain(other.0).collect()
    }

    pub fn negated(self) -> Self {
        self.times(&Self::constant(-1.0))
    }

    pub fn times(&self, other: &Self) -> Self {
        let pairs = (self.0.iter()).flat_map(|a| other.0.iter().map(move |b| (a, b)));
        pairs
            .filter_map(|((a, x), (b, y))| Some((product(a, b)?, x * y)))
            .collect()
    }

    /// `None` unless it is a single product, of no mask.
    pub fn inverse(&self) -> Option<Self> {
        let (monomial, coefficient) = self.0.first_key_value()?;
        if self.0.len() > 1 || monomial.keys().any(Atom::is_mask) {
            return None;
        }
        let powers = monomial.iter().map(|(atom, power)| (atom.clone(), -power));
        Some(Self::from_iter([(powers.collect(), 1.0 / coefficient)]))
    }

    /// The sum over the keys. What does not vary along them is taken out of it.
    pub fn summed(self, key: Axis) -> Self {
        let term = |(monomial, coefficient): (Monomial, f64)| {
            let (inside, outside): (Monomial, Monomial) =
                (monomial.into_iter()).partition(|(atom, _)| atom.varies_along(key));
            let sum = Monomial::from([(Atom::Sum(inside), 1)]);
            Some((product(&outside, &sum)?, coefficient))
        };
        self.0.into_iter().filter_map(term).collect()
    }

    /// As if these masks were one everywhere.
    pub fn ignoring(self, masks: &[Atom]) -> Self {
        let terms = self.0.into_iter();
        terms
            .map(|(each, by)| (ignoring(each, masks), by))
            .collect()
    }

    /// The number that `other` is multiplied by to give this.
    pub fn ratio_to(&self, other: &Self) -> Option<f64> {
        let ratio = self.0.values().next()? / other.0.values().next()?;
        let agrees = |(a, b): (&f64, &f64)| (a / b / ratio - 1.0).abs() < 1e-9;
        (self.0.keys().eq(other.0.keys()) && self.0.values().zip(other.0.values()).all(agrees))
            .then_some(ratio)
    }

    pub fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.0.keys().flat_map(Monomial::keys)
    }
}

fn ignoring(monomial: Monomial, masks: &[Atom]) -> Monomial {
    let mut rest = Monomial::new();
    for (atom, power) in monomial {
        let atom = match atom {
            Atom::Sum(inner) => Atom::Sum(ignoring(inner, masks)),
            atom if masks.contains(&atom) => continue,
            atom => atom,
        };
        *rest.entry(atom).or_insert(0) += power;
    }
    rest.retain(|_, power| *power != 0);
    rest
}

/// `None` is zero: a mask times its opposite.
fn product(a: &Monomial, b: &Monomial) -> Option<Monomial> {
    let mut product = a.clone();
    for (atom, power) in b {
        if let Atom::Mask(view, value) = atom {
            if product.contains_key(&Atom::Mask(view.clone(), !value)) {
                return None;
            }
            product.insert(atom.clone(), 1);
        } else {
            let sum = product.entry(atom.clone()).or_insert(0);
            *sum = sum.saturating_add(*power);
        }
    }
    product.retain(|_, power| *power != 0);
    Some(product)
}
