//! The indices of a contraction. A reshape splits them, and a diagonal makes two of them one.

pub(super) type Label = usize;
/// A bit for each label that has no parts.
pub(super) type LabelSet = u128;

/// What a factor does with one axis of its array.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Axis {
    Along(Label),
    /// It reads only this position.
    At(i64),
}

#[derive(Default)]
pub(super) struct Labels(Vec<Entry>);

struct Entry {
    size: i64,
    /// What it was split into, the major one first; or the one label that it equals.
    parts: Vec<Label>,
    /// A selector runs along it, so it cannot be split.
    is_pinned: bool,
}

impl Labels {
    fn add(&mut self, size: i64, parts: Vec<Label>) -> Label {
        self.0.push(Entry {
            size,
            parts,
            is_pinned: false,
        });
        self.0.len() - 1
    }

    /// An axis of size one needs no label.
    pub fn axis(&mut self, size: i64) -> Axis {
        match size {
            1 => Axis::At(0),
            _ => Axis::Along(self.add(size, Vec::new())),
        }
    }

    pub fn size(&self, label: Label) -> i64 {
        self.0[label].size
    }

    pub fn sizes(&self, labels: &[Label]) -> Vec<i64> {
        labels.iter().map(|&label| self.size(label)).collect()
    }

    pub fn fit_a_set(&self) -> bool {
        self.0.len() <= LabelSet::BITS as usize
    }

    /// All labels that have no parts.
    pub fn all(&self) -> LabelSet {
        set_of((0..self.0.len()).filter(|&label| self.0[label].parts.is_empty()))
    }

    /// The number of elements in an array with these labels.
    pub fn count(&self, mut set: LabelSet) -> f64 {
        let mut count = 1.0;
        while set != 0 {
            count *= self.size(set.trailing_zeros() as usize) as f64;
            set &= set - 1;
        }
        count
    }

    /// The labels without parts that these axes stand for, in order.
    pub fn atoms(&self, axes: &[Axis]) -> Vec<Label> {
        let label = |axis: &Axis| match *axis {
            Axis::Along(label) => Some(label),
            Axis::At(_) => None,
        };
        let mut pending: Vec<Label> = axes.iter().rev().filter_map(label).collect();
        let mut atoms = Vec::new();
        while let Some(label) = pending.pop() {
            match &self.0[label].parts[..] {
                [] => atoms.push(label),
                parts => pending.extend(parts.iter().rev()),
            }
        }
        atoms
    }

    /// The axis's one label, unless it was split.
    pub fn atom(&self, axis: Axis) -> Option<Label> {
        match self.atoms(&[axis])[..] {
            [only] if self.size(only) < i64::from(i32::MAX) - 2 => Some(only),
            _ => None,
        }
    }

    pub fn pin(&mut self, label: Label) {
        self.0[label].is_pinned = true;
    }

    /// Makes two labels one, unless their sizes differ or the result keeps both.
    pub fn identify(&mut self, a: Label, b: Label, output: &[Axis]) -> bool {
        let output = self.atoms(output);
        if a == b {
            return true;
        }
        if self.size(a) != self.size(b) || output.contains(&a) && output.contains(&b) {
            return false;
        }
        self.0[a].is_pinned |= self.0[b].is_pinned;
        self.0[b].parts = vec![a];
        true
    }

    /// The axes of an array with these sizes that has the same elements in the same order.
    pub fn regroup(&mut self, axes: &[Axis], sizes: &[i64]) -> Option<Vec<Axis>> {
        let mut atoms = self.atoms(axes);
        atoms.reverse();
        let mut regrouped = Vec::new();
        for &size in sizes {
            let (mut parts, mut missing) = (Vec::new(), size);
            while missing > 1 {
                let next = atoms.pop()?;
                let own = self.size(next);
                if !self.0[next].parts.is_empty() {
                    // On a diagonal, the same label came before and was split there.
                    atoms.extend(self.0[next].parts.iter().rev());
                } else if missing % own == 0 {
                    parts.push(next);
                    missing /= own;
                } else if own % missing == 0 && !self.0[next].is_pinned {
                    let halves = [missing, own / missing].map(|size| self.add(size, Vec::new()));
                    self.0[next].parts = halves.into();
                    atoms.push(next);
                } else {
                    return None;
                }
            }
            regrouped.push(match parts[..] {
                [] => Axis::At(0),
                [only] => Axis::Along(only),
                _ => Axis::Along(self.add(size, parts)),
            });
        }
        Some(regrouped)
    }
}

pub(super) fn set_of(labels: impl IntoIterator<Item = Label>) -> LabelSet {
    labels.into_iter().fold(0, |set, label| set | 1 << label)
}

pub(super) fn has(set: LabelSet, label: Label) -> bool {
    set >> label & 1 == 1
}
